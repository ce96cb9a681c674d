# Variables for every shell on a cluster node. install.sh makes ~/.bashrc source this file.
export PATH="$HOME/rollbench/venv/bin:$PATH"

# These turn off Ray's usage reports. With only the first variable, a head still posts one report.
export RAY_USAGE_STATS_ENABLED=0
export RAY_USAGE_STATS_REPORT_URL=disabled

# Task events and metrics cost CPU time on every call, and nothing here reads them.
export RAY_task_events_report_interval_ms=0
export RAY_enable_metrics_collection=0

# Up to 1 MiB, copying a rollout into a call costs less than the object store does.
export RAY_max_direct_call_object_size=1048576

# Use the address at which SSH reached this node. Otherwise Ray may pick one on another network.
ROLLBENCH_NODE_IP=$(echo "${SSH_CONNECTION:-}" | cut -d' ' -f3)
export ROLLBENCH_NODE_IP
