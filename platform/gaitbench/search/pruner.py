"""The median pruner: a trial stops at stage 2, 4, 8... if it is below the median of the trials that reached it."""

from collections.abc import Sequence
from statistics import median

from gaitbench.store.records import Trial
from gaitbench.training.fit_record import OBJECTIVE


def compute_pruning_thresholds(trials: Sequence[Trial], stage_count: int) -> dict[int, float]:
    """Return, by stage, the least value of the objective with which a trial of `stage_count` stages continues."""
    stages = [2**exponent for exponent in range(1, stage_count.bit_length()) if 2**exponent < stage_count]
    scores: dict[int, list[float]] = {stage: [] for stage in stages}
    for point in (point for trial in trials for point in trial.fit.curve if point.stage in scores):
        scores[point.stage].append(point.metrics[OBJECTIVE])
    return {stage: median(values) for stage, values in scores.items() if values}
