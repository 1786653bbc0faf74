# A lab's own machines. Fill in the addresses and the account, then, from the top of the checkout:
#   ray up --disable-usage-stats cluster/local.yaml
# docs/clusters.md has the rest.
cluster_name: gaitbench
auth_mode: token

provider:
  type: local
  head_ip: HEAD_ADDRESS
  worker_ips: [WORKER_ADDRESS]
auth:
  ssh_user: ACCOUNT
  ssh_private_key: ~/.ssh/gaitbench # It is copied to the head, which starts the workers: use a key made for this.

# Only what the wheel is built from: Ray hashes every file under a mount, even one that rsync excludes.
file_mounts:
  ~/.gaitbench/source/platform: platform
  ~/.gaitbench/source/searchspaces: searchspaces
  ~/.gaitbench/source/benchmarks: benchmarks
  ~/.gaitbench/source/cluster: cluster
  ~/.gaitbench/source/scripts: scripts
  ~/.gaitbench/source/pyproject.toml: pyproject.toml
  ~/.gaitbench/source/constraints.txt: constraints.txt
  ~/.gaitbench/source/.python-version: .python-version
  ~/.gaitbench/source/README.md: README.md
  ~/.gaitbench/source/LICENSE: LICENSE
rsync_exclude: ["**/__pycache__"]
setup_commands:
  - bash ~/.gaitbench/source/cluster/install.sh

# `ray stop` ends every Ray of that account on the machine.
head_start_ray_commands:
  - ray stop
  - >-
    source ~/.gaitbench/source/cluster/environment.sh; source ~/.gaitbench/source/cluster/libraries.sh;
    ray start --head --port=6379 --node-ip-address=$GAITBENCH_NODE_IP --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - >-
    source ~/.gaitbench/source/cluster/environment.sh; source ~/.gaitbench/source/cluster/libraries.sh;
    ray start --address=$RAY_HEAD_IP:6379 --node-ip-address=$GAITBENCH_NODE_IP
