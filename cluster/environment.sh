# Sourced by every shell on a cluster node; install.sh sees to that.
export PATH="$HOME/.gaitbench/bin:$PATH"
export RAY_AUTH_MODE=token
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled://none
export RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL=minor # Nodes may have different patch releases of Python.
export RAY_enable_autoscaler_v2=0 # With version 2, a lab's workers never join.
if [ -f "$HOME/.gaitbench/storage" ]; then export GAITBENCH_STORAGE="$(cat "$HOME/.gaitbench/storage")"; fi

# Ray and PyTorch use the address at which SSH reached this node. A host name may resolve to loopback.
GAITBENCH_NODE_IP=$(echo "${SSH_CONNECTION:-}" | cut -d' ' -f3)
if [ -n "$GAITBENCH_NODE_IP" ]; then
  export GLOO_SOCKET_IFNAME="$(ip -o address show to "$GAITBENCH_NODE_IP" | awk '{print $2; exit}')"
  export NCCL_SOCKET_IFNAME="${NCCL_SOCKET_IFNAME:-=$GLOO_SOCKET_IFNAME}" # Without "=", NCCL matches a prefix.
fi
