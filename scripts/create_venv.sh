#!/usr/bin/env bash
# Usage: scripts/create_venv.sh VENV_DIRECTORY
# Creates an environment on the Python in .python-version, and installs uv in VENV_DIRECTORY-uv, unless they exist.
set -euo pipefail
cd "$(dirname "$0")/.."
venv_directory=$1
python_version=$(cat .python-version)

# uv has its own environment, because it replaces $venv_directory. Any python3 can run pip to install it.
uv_directory=$venv_directory-uv
uv_requirement=$(grep '^uv==' constraints.txt)
if [[ "$("$uv_directory/bin/uv" --version 2>/dev/null) " != "uv ${uv_requirement#uv==} "* ]]; then
  python3 -m venv --clear "$uv_directory"
  "$uv_directory/bin/pip" install --quiet "$uv_requirement"
fi

if [[ "$("$venv_directory/bin/python" --version 2>/dev/null)" != "Python $python_version."* ]]; then
  # uv takes the interpreter from PATH, and downloads one only if PATH has none.
  UV_PYTHON_PREFERENCE=system "$uv_directory/bin/uv" venv --quiet --clear --seed --no-project \
    --python "$python_version" "$venv_directory"
fi
