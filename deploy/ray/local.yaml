# A Ray cluster on your own machines, over SSH. Run `ray up` from the repository's root.
cluster_name: rollbench

provider:
  type: local
  head_ip: HEAD_IP
  worker_ips: [WORKER_IP]

auth:
  ssh_user: SSH_USER
  # Ray copies this key to the head, which starts the workers. Make one for the purpose.
  ssh_private_key: ~/.ssh/rollbench

file_mounts:
  ~/rollbench/dist: dist
  ~/rollbench/node: deploy/ray/node
  ~/rollbench/constraints.txt: constraints.txt

# Add your environment's packages as arguments.
setup_commands:
  - bash ~/rollbench/node/install.sh

# `ray up` turns usage statistics on for these commands, whatever the node's own variables say.
head_start_ray_commands:
  - ray stop
  # With this provider, the newer autoscaler never starts the workers.
  - >-
    RAY_enable_autoscaler_v2=0 ray start --head --port=6379 --disable-usage-stats
    --node-ip-address=$ROLLBENCH_NODE_IP --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --node-ip-address=$ROLLBENCH_NODE_IP
