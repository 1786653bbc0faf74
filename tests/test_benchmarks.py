"""The benchmarks are too slow to run here, but a rename in the product must not break their imports."""

import subprocess
import sys

from tests.support import ROOT


def test_every_benchmark_can_be_imported():
    names = sorted(f"benchmarks.{path.stem}" for path in (ROOT / "benchmarks").glob("*.py"))
    result = subprocess.run([sys.executable, "-c", f"import {', '.join(names)}"], cwd=ROOT, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
