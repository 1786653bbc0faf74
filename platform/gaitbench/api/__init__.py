"""A function per command. Import this package as `from gaitbench import api`.

Tables are returned as polars frames. An invalid file or option raises `UserError`. Each function imports its heavy
dependencies when it is called.
"""

from gaitbench.api.bundles import enroll, export, load, predict, timeline
from gaitbench.api.data import check_data, fetch_data, init_data, simulate_data, spectrogram
from gaitbench.api.doctor import doctor
from gaitbench.api.evaluation import Evaluation, calibrate, evaluate
from gaitbench.api.experiments import Reproduction, ablate, breakdown, pack, reproduce, sweeps
from gaitbench.api.models import check_model, models
from gaitbench.api.results import format_leaderboard, leaderboard, pull, report, trials, ui
from gaitbench.api.training import Audit, Trained, audit, benchmark, benchmark_plan, search, search_plan, train
from gaitbench.data.read_options import ReadOptions
from gaitbench.errors import TrainingFailed, UserError

__all__ = [
    "Audit",
    "Evaluation",
    "ReadOptions",
    "Reproduction",
    "Trained",
    "TrainingFailed",
    "UserError",
    "ablate",
    "audit",
    "benchmark",
    "benchmark_plan",
    "breakdown",
    "calibrate",
    "check_data",
    "check_model",
    "doctor",
    "enroll",
    "evaluate",
    "export",
    "fetch_data",
    "format_leaderboard",
    "init_data",
    "leaderboard",
    "load",
    "models",
    "pack",
    "predict",
    "pull",
    "report",
    "reproduce",
    "search",
    "search_plan",
    "simulate_data",
    "spectrogram",
    "sweeps",
    "timeline",
    "train",
    "trials",
    "ui",
]
