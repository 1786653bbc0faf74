# GPU workers on AWS, from zero. Apply cluster/aws-account.yaml once, then, from the top of the checkout:
#   ray up --disable-usage-stats --no-config-cache cluster/gpu.yaml
# The image, network, roles and spot choice come from that stack's launch templates. Without them nothing launches.
# Without --no-config-cache, Ray would keep using the copy of them that it cached before the stack changed.
# docs/clusters.md has the rest.
cluster_name: gaitbench # The head's role may end only instances of this name.
auth_mode: token
max_workers: 8
upscaling_speed: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false # Terminate idle nodes; a stopped one keeps costing for its disk.
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # It reads the data and drives the search.
    node_config:
      InstanceType: m6i.2xlarge
      LaunchTemplate: {LaunchTemplateName: gaitbench-head, Version: $Latest}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g5.xlarge # It must be among the stack's WorkerTypes.
      LaunchTemplate: {LaunchTemplateName: gaitbench-worker, Version: $Latest}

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
  - >-
    python3 -c 'import ensurepip' 2>/dev/null ||
    (sudo apt-get -o DPkg::Lock::Timeout=600 update && sudo apt-get -o DPkg::Lock::Timeout=600 install -y python3-venv)
  - bash ~/.gaitbench/source/cluster/install.sh
head_setup_commands:
  - ~/.gaitbench/venv/bin/python ~/.gaitbench/source/cluster/create_bucket.py > ~/.gaitbench/storage
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    source ~/.gaitbench/source/cluster/environment.sh; source ~/.gaitbench/source/cluster/libraries.sh;
    ulimit -n 65536;
    ray start --head --port=6379 --node-ip-address=$GAITBENCH_NODE_IP --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - >-
    source ~/.gaitbench/source/cluster/environment.sh; source ~/.gaitbench/source/cluster/libraries.sh;
    ulimit -n 65536;
    ray start --address=$RAY_HEAD_IP:6379 --node-ip-address=$GAITBENCH_NODE_IP
