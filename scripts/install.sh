#!/usr/bin/env bash
# Usage: scripts/install.sh VENV_DIRECTORY [EXTRA]
# Installs this checkout at the versions in constraints.txt, on the Python in .python-version.
set -euo pipefail
cd "$(dirname "$0")/.."
venv_directory=$1 extra=${2:-}

bash scripts/create_venv.sh "$venv_directory"
# Without bytecode, every Ray worker would compile torch on a read-only or shared installation. A developer's is
# writable, and compiling only what is imported takes a minute less.
[[ $extra == dev ]] || export UV_COMPILE_BYTECODE=1
"$venv_directory-uv/bin/uv" pip install --quiet --python "$venv_directory" \
  --constraints constraints.txt --editable ".${extra:+[$extra]}"
