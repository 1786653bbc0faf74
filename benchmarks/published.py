"""The published benchmark: every model on Glasgow's walks. It takes 135 minutes, and resumes.

    python -m benchmarks.published GLASGOW_SPECTROGRAMS WORKSPACE

It writes the table, and the best settings, which `train --config` knows as presets.
"""

import argparse
import json
import subprocess
from pathlib import Path

from benchmarks.common import RESULTS_PATH, describe_hardware
from benchmarks.processes import GAITBENCH
from gaitbench.config import presets
from gaitbench.data.cache import SpectrogramCache
from gaitbench.data.loading import open_dataset
from gaitbench.evaluation.leaderboard import build_leaderboard
from gaitbench.evaluation.rows import LeaderboardRow
from gaitbench.reporting.tables import format_markdown
from gaitbench.store.workspace import Workspace
from gaitbench.training.fit_record import OBJECTIVE

GROUPS = ("vgg16,vgg19,resnet18,resnet50,pca-svm", "dsda,cnn2d,lstm", "gaitnet,tcn")
SECONDS = {100: 180, 50: 60, 10: 30}
"""For each model and fold, by the number of people."""
SEARCHES = [
    f"--models {models} --targets {targets} --folds 1,2,3 --budget {3 * len(models.split(',')) * each_s}s".split()
    for models in GROUPS
    for targets, each_s in SECONDS.items()
]
PAGE = """\
# Ten models on Glasgow's walks

Written by `python -m benchmarks.published WALKS WORKSPACE`. Read it with
[the limits of these walks](../../docs/figures.md#real-walks). Our recipes and every model's starting settings were
designed on the 50 people, who include the 10 and are half of the 100. The column Tests counts this benchmark alone.

Hardware: {hardware}. Versions: {versions}.

Each model and fold had 3 minutes of this machine at 100 people, 1 at 50 and half a minute at 10, in the `cpu` space.
That is little for a large network: one with a `width` under 1 was narrowed, and an undertrained one was cut short.
Their rows say what such a budget buys, not what the network can do on a GPU.
[winners.json](winners.json) has the settings.

```sh
{commands}
```

{tables}
"""


def list_best_settings(rows: list[LeaderboardRow]) -> dict[str, dict[int, list[dict[str, object]]]]:
    best_settings = {}
    for row in sorted(rows, key=lambda row: (row.experiment.model, len(row.benchmark.people))):
        best_settings.setdefault(row.experiment.model, {})[len(row.benchmark.people)] = [
            {
                "fold": fold.study.fold,
                OBJECTIVE: round(fold.tested_trial.score, 4),
                "settings": fold.tested_trial.settings,
            }
            for fold in row.folds
        ]
    return best_settings


def publish_results(data: Path, workspace: Workspace) -> None:
    rows = build_leaderboard(workspace)
    digests = sorted(
        r.digest[: presets.DIGEST_LENGTH]
        for r in open_dataset(data, SpectrogramCache(workspace.cache_directory)).recordings
    )
    stored = {"winners": list_best_settings(rows), "walks": " ".join(digests)}
    presets.PRESETS_PATH.write_text(json.dumps(stored, indent=1) + "\n")
    page = PAGE.format(
        hardware=describe_hardware(),
        versions=", ".join(map(" ".join, rows[0].test_results[-1].versions.items())),
        commands="\n".join(" ".join(["gaitbench search --data WALKS", *search]) for search in SEARCHES),
        tables=format_markdown(rows).replace("### ", "## "),
    )
    RESULTS_PATH.with_name("glasgow.md").write_text(page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("workspace", type=Path)
    arguments = parser.parse_args()
    for search in SEARCHES:
        subprocess.run(
            [*GAITBENCH, "search", "--data", arguments.data, "--workspace", arguments.workspace, *search], check=True
        )
    publish_results(arguments.data, Workspace.open(arguments.workspace))


if __name__ == "__main__":
    main()
