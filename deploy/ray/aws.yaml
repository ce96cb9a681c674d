# A Ray cluster on AWS: a GPU head, and CPU workers on demand. Run `ray up` from the repository's root.
cluster_name: rollbench
max_workers: 8
upscaling_speed: 8
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-west-2
  # One zone, because traffic between zones is slower and is billed.
  availability_zone: us-west-2a
  # Terminate instead of stopping, so that no disk is left to pay for.
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

# Ray's default image is Ubuntu 18.04, too old for torch. docs/clusters.md says how to find the ids.
head_node_type: head
available_node_types:
  head:
    # The learner takes this CPU, so no actor runs on the head. Ray fills in the GPU.
    resources: {CPU: 1}
    node_config:
      InstanceType: g5.2xlarge
      ImageId: UBUNTU_24_04_WITH_NVIDIA_DRIVER
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3}
  # Workers are not spot instances, because losing one during a run degrades the measurement.
  worker:
    min_workers: 0
    max_workers: 8
    resources: {}
    node_config:
      InstanceType: c7a.4xlarge
      ImageId: UBUNTU_24_04
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 40, VolumeType: gp3}

file_mounts:
  ~/rollbench/dist: dist
  ~/rollbench/node: deploy/ray/node
  ~/rollbench/constraints.txt: constraints.txt

initialization_commands:
  # A new instance is still setting up its package sources when SSH first answers.
  - cloud-init status --wait || true
  - sudo apt-get update -qq
  - sudo DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 install -qq python3-venv

# Add your environment's packages as arguments.
setup_commands:
  - bash ~/rollbench/node/install.sh

head_setup_commands:
  - ~/rollbench/venv/bin/pip install --quiet boto3

# `ray up` turns usage statistics on for these commands, whatever the node's own variables say.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --disable-usage-stats
    --node-ip-address=$ROLLBENCH_NODE_IP --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --node-ip-address=$ROLLBENCH_NODE_IP
