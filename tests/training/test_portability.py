"""The import and syntax constraints of radar/, models/ and training/."""

import ast
import subprocess
import sys
from pathlib import Path

import gaitbench

PACKAGE_DIRECTORY = Path(gaitbench.__file__).parent


def list_imported_top_level_files(tree):
    """Return the files directly in the gaitbench package that the module `tree` imports."""
    module_names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            module_names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module_names += [f"{node.module}.{alias.name}" for alias in node.names]
    paths = [PACKAGE_DIRECTORY / f"{name.split('.')[1]}.py" for name in module_names if name.startswith("gaitbench.")]
    return [path for path in paths if path.is_file()]


def test_training_code_and_its_imports_have_python_3_12_syntax():
    pending_paths = [PACKAGE_DIRECTORY / "__init__.py"]
    for package in ("radar", "models", "training"):
        pending_paths += (PACKAGE_DIRECTORY / package).rglob("*.py")
    parsed_paths = set()
    while pending_paths:
        path = pending_paths.pop()
        if path not in parsed_paths:
            tree = ast.parse(path.read_bytes(), path, feature_version=(3, 12))
            parsed_paths.add(path)
            pending_paths += list_imported_top_level_files(tree)
    parsed_names = {path.relative_to(PACKAGE_DIRECTORY).as_posix() for path in parsed_paths}
    assert {"radar/grid.py", "models/tcn.py", "training/loop.py", "environment.py", "file_io.py"} <= parsed_names
    assert "parallel.py" not in parsed_names, "parallel.py needs joblib and threadpoolctl."


def test_metrics_and_calibration_import_neither_torch_nor_scipy():
    code = (
        f"import sys; sys.path.insert(0, {str(PACKAGE_DIRECTORY.parent)!r}); "
        "from gaitbench.training import calibration, metrics; print(sorted({'torch', 'scipy'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
