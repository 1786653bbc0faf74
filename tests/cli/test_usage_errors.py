import json
from pathlib import Path

import pytest

from gaitbench.store.workspace import Workspace
from tests.support import invoke_cli, write_dataset


@pytest.fixture(autouse=True)
def _write_inputs_and_forbid_ray(monkeypatch):
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))
    write_dataset("data")
    Path("bad.yaml").write_text("layers: [0]\nentries: [{model: tcn, spaec: cpu}]")
    Path("custom.py").write_text("class Net:\n    undefined_name")
    Path("typed.py").write_text("import torch\nclass Net(torch.nn.Module):\n  def __init__(self, shape: Shap): ...")
    Path("quoted.py").write_text(Path("typed.py").read_text().replace("Shap", "'Shap'"))
    Path("list.yaml").write_text("layers: [2, 3]")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("search --targets 107", "--targets 107 asks for more people, but only 106"),
        ("search --targets ten", "not whole numbers"),
        ("search --targets 1", "--targets is 1"),
        ("search --models tnc", "Did you mean tcn?"),
        ("search --models custom.py", "needs its class"),
        ("search --models nowhere.py:Net", "nowhere.py does not exist"),
        ("search --models custom.py:Net", "custom.py, line 2: NameError"),
        ("search --models typed.py:Net", "typed.py:Net: an annotation of its __init__ raises NameError"),
        ("models --check quoted.py:Net", "quoted.py:Net: an annotation of its __init__ raises NameError"),
        ("search --data data --protocol open-set", "needs five people"),
        ("audit --data data --folds 1,2", "one fold"),
        ("predict data data/p0-0.npy", "not a valid model bundle"),
        ("search --space nowhere", "--space nowhere is not a file, nor one of cpu, gpu, paper"),
        ("search --space bad.yaml", "bad.yaml, gaitnet's layers"),
        ("search --budget 15", "--budget 15 is not a duration"),
        ("search --data nowhere", "--data nowhere is not a directory"),
        ("search --data data --folds 4", "--folds 4 does not exist"),
        ("search --data data --clip 9s", "p0-0.npy lasts 5.00 s"),
        ("search --data data --protocol held-out-day", "p0-0.npy has no day"),
        ("search --data data --workers-per-trial 9999", "9999 workers need"),
        ("search --data data --carrier-hz 24", "check its unit"),
        ("search --data data --workspace bad.yaml", "is a file"),
        ("search --data data --storage bad.yaml", "--storage bad.yaml cannot be written"),
        ("search --data data --address nowhere", "--address nowhere is no Ray cluster"),
        ("pull --storage data", "has no workspace called gaitbench-workspace"),
        ("train --model tcn --config list.yaml", "one value"),
        ("benchmark bad.yaml", "bad.yaml, at entries 1 spaec"),
        ("benchmark paper-tcn --models lstm", "no such entry"),
        ("leaderboard", "There are no results"),
        ("report", "There are no results"),
        ("spectrogram data/p0-0.npy -o out.txt", "must end in"),
        ("data simulate new --format avi", "no --format avi"),
        ("data fetch idrad", "on request"),
    ],
)
def test_invalid_input_exits_with_one_message_before_ray_starts(command, message):
    result = invoke_cli(*command.split())
    assert result.exit_code == 2 and message in result.stderr and not result.stdout


def test_error_names_the_missing_file():
    Path("data/p1-2.npy").unlink()
    result = invoke_cli("search", "--data", "data")
    assert result.exit_code == 2 and "p1-2.npy: there is no such file" in result.stderr


def test_locked_workspace_is_refused():
    with Workspace.open("locked").acquire_write_lock():
        result = invoke_cli("search", "--data", "data", "--workspace", "locked")
    assert result.exit_code == 2 and "Another command is running" in result.stderr


def test_workspace_of_a_later_release_is_refused():
    Path("workspace.json").write_text(json.dumps({"format": 99}))
    assert "later gaitbench" in invoke_cli("leaderboard", "--workspace", ".").stderr


def test_dry_run_lists_the_work_and_stores_no_result():
    result = invoke_cli("benchmark", "paper-dsda", "--data", "data", "--budget", "19m", "--dry-run")
    assert "dsda-without-twa, 4 people" in result.stdout
    assert "18 of 18 searches have work left. That takes about 19.0 min." in result.stdout
    assert [path.name for path in Path("gaitbench-workspace").iterdir()] == ["cache"]
