"""examples/paper.sh, on simulated data."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support import COMMAND, ROOT, invoke_cli

SMALL_SIZES = {"BASELINES": "pca-svm", "TARGETS": "3", "CLIPS": "2s,3s", "TRAIN_RECORDINGS": "1,2"}
SPACE = """
all: {velocity_bins: 24, frame_stride: 4, epochs: 4, noise: 0.1}
pca-svm: {components: 8}
"""


def start_script(shim, variables, **options):
    """Start the script, in which `gaitbench` runs the shell code `shim`."""
    Path("gaitbench").write_text(f"#!/bin/sh\n{shim}\n")
    Path("gaitbench").chmod(0o755)
    environment = os.environ | variables | {"PATH": f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.Popen(["sh", ROOT / "examples/paper.sh"], env=environment, text=True, **options)


def assert_outputs():
    expected_texts = {
        "main": "MetricModel",
        "ablation": "noise=0",
        "conditions": "held-out day=day3",
        "sweeps": "Accuracy against clip length",
        "evaluation": "Equal error rate",
    }
    for name, expected in expected_texts.items():
        text = Path(f"paper/{name}.tex").read_text()
        assert expected in text and "(simulated)" in text
    assert "Accuracy against training recordings" in Path("paper/sweeps.tex").read_text()
    assert Path("paper/figures/evaluation/snr.pdf").read_bytes().startswith(b"%PDF")
    figure_names = {path.stem for path in Path("paper/figures").glob("*/*.pdf")}
    assert {"accuracy-against-clip-length", "accuracy-against-training-recordings"} <= figure_names
    assert invoke_cli("reproduce", "paper/archive.zip").exit_code == 0


@pytest.mark.usefixtures("in_process", "without_mlflow")
def test_script_with_its_commands_in_this_process():
    """The shim passes each command's arguments to this process through a pipe, and prints the result."""
    Path("space.yaml").write_text(SPACE)
    assert invoke_cli("data", "simulate", "walks", "--people", 4, "--days", 3, "--walks", 2, "--duration", "4s").stdout
    variables = SMALL_SIZES | {"DATA": "walks", "LIMIT": "--trials 1 --space space.yaml"}
    shim = "printf '%s\\t' \"$@\" >&2; echo >&2; read -r status; cat output.txt; exit $status"
    with start_script(shim, variables, stdin=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=1) as script:
        for line in script.stderr:
            result = invoke_cli(*line.split("\t")[:-1])
            assert result.exit_code == 0, result.output
            Path("output.txt").write_text(result.stdout)
            script.stdin.write("0\n")
    assert script.returncode == 0
    assert_outputs()


@pytest.mark.cluster
@pytest.mark.timeout(1200)
def test_script_with_its_defaults_on_ray():
    assert start_script(f'exec {shlex.join(COMMAND)} "$@"', {}).wait() == 0
    assert_outputs()
