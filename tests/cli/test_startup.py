import subprocess
import sys

import pytest
from click.testing import CliRunner

from gaitbench.cli.main import main
from gaitbench.models.registry import get_builtin_models
from tests.evaluation.workspaces import create_workspace, make_experiment, save_experiment_results
from tests.support import invoke_cli


def list_completions(incomplete):
    environment = {
        "_GAITBENCH_COMPLETE": "bash_complete",
        "COMP_WORDS": f"gaitbench {incomplete}",
        "COMP_CWORD": str(len(incomplete.split(" "))),
    }
    return CliRunner().invoke(main, env=environment, prog_name="gaitbench").stdout.split()


@pytest.mark.parametrize(
    ("incomplete", "expected"),
    [("pre", "plain,predict"), ("search --models tcn,ga", "plain,tcn,gaitnet"), ("search --data ./", "file,./")],
)
def test_shell_completes_commands_models_and_paths(incomplete, expected):
    assert list_completions(incomplete) == [expected]


def test_completed_model_names_equal_the_registry():
    assert list_completions("train --model ") == [f"plain,{name}" for name in sorted(get_builtin_models())]


def test_help_imports_no_heavy_library():
    libraries = "{'torch', 'ray', 'mlflow', 'numpy', 'polars', 'pydantic', 'rich'}"
    script = f"import sys, gaitbench.cli.main; print({libraries} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_cached_leaderboard_imports_no_heavy_library():
    workspace = create_workspace()
    for model in ("tcn", "dsda"):
        save_experiment_results(workspace, make_experiment(model))
    expected = invoke_cli("leaderboard").stdout
    script = (
        "import sys; from gaitbench.cli.main import main; main(['leaderboard'], standalone_mode=False);"
        " print({'torch', 'mlflow', 'polars', 'scipy', 'sklearn', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"{expected}set()\n"
