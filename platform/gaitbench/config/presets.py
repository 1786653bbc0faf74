"""The best settings of the published benchmark, as names for `--config`."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from gaitbench.config.yaml_io import get_packaged_directory
from gaitbench.data.layouts import glasgow
from gaitbench.data.recording import Recording
from gaitbench.file_io import read_json
from gaitbench.training.fit_record import OBJECTIVE

PRESETS_PATH = get_packaged_directory("benchmarks") / "results" / "winners.json"
DIGEST_LENGTH = 12
"""Of each recording's checksum in that file."""


@cache
def _read_presets_file() -> dict[str, Any]:
    return read_json(PRESETS_PATH)


def get_presets(model: str) -> dict[str, dict[str, Any]]:
    """Return each fold's best settings by name. The name without a fold is that of the fold that validated best."""
    presets = {}
    for targets, trials in _read_presets_file()["winners"].get(model, {}).items():
        presets[f"glasgow-{targets}"] = max(trials, key=lambda trial: trial[OBJECTIVE])["settings"]
        presets |= {f"glasgow-{targets}-fold{trial['fold']}": trial["settings"] for trial in trials}
    return presets


def overlaps_selection_data(recordings: Iterable[Recording]) -> bool:
    """Return whether the presets were selected on any of `recordings`, under any name or raw in Glasgow's layout."""
    digests = set(_read_presets_file()["walks"].split())
    return any(r.digest[:DIGEST_LENGTH] in digests or glasgow.parse_walk_path(r.file) for r in recordings)
