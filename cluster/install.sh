#!/usr/bin/env bash
# Installs gaitbench on a cluster node, at the tested versions. It needs any python3 with venv.
set -euo pipefail
cd "$(dirname "$0")/.."
home=~/.gaitbench uv=~/.gaitbench/venv-uv/bin/uv
source cluster/libraries.sh
bash scripts/create_venv.sh "$home/venv"

# The head receives the sources and builds a wheel. Workers receive the head's copy of this directory.
if [ -d platform/gaitbench ]; then
  rm -f platform/gaitbench-*.whl
  "$uv" build --quiet --wheel --python "$home/venv" --build-constraints constraints.txt --no-create-gitignore -o platform
  # rsync deletes nothing, so a module that a later checkout lacks would otherwise enter its wheel.
  if [ "$PWD" -ef "$home/source" ]; then rm -r platform/gaitbench; fi
fi
"$uv" pip install --quiet --compile-bytecode --python "$home/venv" --constraints constraints.txt \
  --reinstall-package gaitbench "$(echo platform/gaitbench-*.whl)[aws]"

# A node whose GPU torch cannot use must not join the cluster.
if nvidia-smi --list-gpus >/dev/null 2>&1; then
  "$home/venv/bin/python" -c 'from gaitbench.training.device import find_cuda_fault; raise SystemExit(find_cuda_fault())'
fi

# Only these two go on the PATH, so the account keeps its own python.
mkdir -p "$home/bin"
ln -sf "$home/venv/bin/ray" "$home/venv/bin/gaitbench" "$home/bin/"
line="source '$PWD/cluster/environment.sh'"
grep -qsxF "$line" ~/.bashrc || echo "$line" >>~/.bashrc
