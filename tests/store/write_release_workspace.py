"""Writes a workspace into the current directory, and what the running gaitbench reads from it into expected.json.

test_release.py runs this file with the source of a release on PYTHONPATH, so its imports are those of that release.
"""

import json
import sys
from contextlib import ExitStack
from pathlib import Path

from gaitbench.search.cluster import Cluster

from gaitbench import api

TINY = {"epochs": 3, "batch_size": 16, "velocity_bins": 16, "frame_stride": 4}
GAITNET = TINY | {"units": 16, "layers": 1}
SUITE = {
    "trials": 2,
    "entries": [
        {"model": "gaitnet", "space": None, "settings": GAITNET | {"learning_rate": [0.01, 0.003, 0.001]}},
        {"model": "tcn", "settings": TINY | {"network_size": "micro", "layers": 2, "window_size": 64}},
        {"model": "my_model.py:MyNet", "space": None, "settings": TINY},
    ],
}


def write_workspace():
    data = api.simulate_data("data", "wav", people=6, walks=3, duration="3s")
    options = {"data": data, "clip": "1s", "workspace": "workspace", "storage": "storage"}
    Path("suite.yaml").write_text(json.dumps(SUITE))
    Path("gaitnet.json").write_text(json.dumps(GAITNET))
    api.benchmark("suite.yaml", folds=[1, 2], **options)
    api.train("gaitnet", GAITNET, test=True, protocol="open-set", seed=1, **options)
    api.audit("gaitnet", GAITNET, **options)
    rows = api.leaderboard("workspace").to_dicts()
    files = sorted(map(str, data.glob("*/*walk1.wav")))
    predictions = [api.predict(api.load(row["bundle"], trust_code=True), files).to_dicts() for row in rows]
    expected = {"rows": rows, "trials": api.trials("workspace").to_dicts(), "predictions": predictions}
    Path("expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    assert api.__file__.startswith(sys.argv[1]), api.__file__
    with ExitStack() as stack:
        Cluster(None, stack).start()  # The commands share this Ray, which saves two starts.
        write_workspace()
