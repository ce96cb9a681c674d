#!/usr/bin/env bash
# Runs a rollbench command as a Slurm job. Activate rollbench's Python environment, and then:
#
#     sbatch --nodes 2 rollbench.sbatch sweep my_env.py:MyEnv --actors 4,16 --out runs/base
#
# The options of sbatch override the lines below. rollbench's docs/clusters.md has the details.
#SBATCH --job-name=rollbench
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=1:00:00
#SBATCH --signal=B:USR1@60
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# The actors, shards and learners that a node may hold. The default is one for each of its CPUs.
export ROLLBENCH_SLOTS=${ROLLBENCH_SLOTS:-}
most_requeues=${ROLLBENCH_REQUEUES:-20}

(($#)) || { echo "Name a rollbench command after the script, such as: sweep CartPole-v1" >&2; exit 2; }

# Prints the address by which this node reaches a host. Connecting a UDP socket sends nothing.
address_towards() {
  python3 -c 'import socket, sys
probe = socket.socket(type=socket.SOCK_DGRAM)
probe.connect((sys.argv[1], 9))
print(probe.getsockname()[0])' "$1"
}

free_port() {
  python3 -c 'import socket; print(socket.create_server(("", 0)).getsockname()[1])'
}

# Runs one node of Ray until its input ends or it gets SIGTERM, and then removes its files.
ray_node() {
  local head=$1 port=$2 memory=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * SLURM_CPUS_ON_NODE))}
  folder=$3
  # Slurm may kill a node outright. Its folder is then no longer locked, and the next job removes it.
  for lock in /tmp/rb-slurm-*/rollbench.lock; do
    [[ ! -O ${lock%/*} || -L ${lock%/*} ]] || flock --nonblock "$lock" rm -rf "${lock%/*}"
  done
  mkdir -m 700 "$folder" || exit
  exec 9>"$folder/unlocked" && flock 9 && mv "$folder/unlocked" "$folder/rollbench.lock"
  trap 'rm -rf "$folder"' EXIT
  trap 'trap "" TERM; exit 0' TERM # A second signal must not cut the clean-up short.
  local options=(
    --block --node-ip-address "$(address_towards "$head")"
    --num-cpus "${ROLLBENCH_SLOTS:-$SLURM_CPUS_ON_NODE}" --num-gpus "${SLURM_GPUS_ON_NODE:-0}"
    --min-worker-port 0 --max-worker-port 0 --dashboard-agent-listen-port 0
  )
  # Ray would size its object store by the whole node's memory. This is a tenth of the job's.
  ((memory == 0)) || options+=(--object-store-memory "$(((memory > 800 ? memory : 800) * 104857))")
  if ((SLURM_NODEID == 0)); then
    options+=(--head --port "$port" --temp-dir "$folder" --include-dashboard false --disable-usage-stats)
    options+=(--ray-client-server-port "$(free_port)")
  else
    until (: <>"/dev/tcp/$head/$port") 2>/dev/null; do sleep 1; done
    options+=(--address "$head:$port")
  fi
  # Without this file in HOME, Ray asks three clouds' metadata addresses where it is.
  echo '{}' >"$folder/ray_bootstrap_config.yaml"
  ROLLBENCH_HOME=$HOME PYTHONUSERBASE=$(python3 -m site --user-base) HOME=$folder RAY_TMPDIR=$folder \
    setsid ray start "${options[@]}" >"$folder/start.log" 2>&1 &
  ray=$!
  disown
  # Ray is killed, because a worker node that outlives its head takes 30 s to stop by itself.
  # The session's files go before the lock, by which the next job would find what is left.
  trap 'pkill -KILL --session "$ray"; rm -rf "$folder"/session_* "$folder"' EXIT
  while kill -0 "$ray" 2>/dev/null; do
    read -r -t 1 || (($? > 128)) || exit 0 # A status over 128 means that the second has passed.
  done
  tail -n 20 "$folder/start.log" >&2
  exit 1
}

# Closes the input of srun, which passes that on to every node.
stop_ray() {
  exec 8>&-
  [[ -z ${nodes:-} ]] || wait "$nodes" 2>/dev/null || true
}

# Starts Ray on every node of the job, and sets `address` once they have all joined.
start_ray() {
  local second head port folder
  second=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 2p)
  head=$(address_towards "$(scontrol show node "$second" | grep -oP 'NodeAddr=\K\S+')")
  port=$(free_port)
  folder=$(mktemp --dry-run /tmp/rb-slurm-XXXXXXXX)
  address=$head:$port
  RAY_AUTH_TOKEN=$(python3 -c 'import secrets; print(secrets.token_hex(32))')
  export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled
  export RAY_task_events_report_interval_ms=0 RAY_enable_metrics_collection=0
  export RAY_max_direct_call_object_size=1048576

  trap stop_ray EXIT
  exec 8> >(
    exec srun --nodes "$SLURM_JOB_NUM_NODES" --ntasks "$SLURM_JOB_NUM_NODES" --ntasks-per-node 1 \
      --export ALL --input all --kill-on-bad-exit \
      ${SLURM_CPUS_PER_TASK:+--cpus-per-task "$SLURM_CPUS_PER_TASK"} \
      bash -c "$(declare -f address_towards free_port ray_node); ray_node $head $port $folder"
  )
  nodes=$!
  until grep -qs "Ray runtime started" "$folder/start.log"; do
    kill -0 "$nodes" 2>/dev/null || { echo "Ray did not start." >&2; exit 1; }
    sleep 1
  done
  timeout 300 python3 -c 'import ray, sys, time
ray.init(sys.argv[1], logging_level="ERROR")
while len(ray.nodes()) < int(sys.argv[2]):
    time.sleep(0.5)' "$address" "$SLURM_JOB_NUM_NODES" || { echo "Some nodes did not join Ray." >&2; exit 1; }
}

# Slurm sends USR1 shortly before the time limit, and TERM when it cancels or pre-empts the job.
signal='' running=''
stop() {
  signal=$1
  [[ -z $running ]] || kill -TERM "$running" 2>/dev/null || true
}
trap 'stop USR1' USR1
trap 'stop TERM' TERM

# These come before your own options, which therefore override them.
command=$1 added=()
shift
if [[ $command =~ ^(sweep|tune|train)$ ]]; then
  added=(--out "runs/slurm-$SLURM_JOB_ID")
  ((${SLURM_RESTART_COUNT:-0} == 0)) || added+=(--resume)
  # On one node, rollbench starts a Ray of its own, which listens on loopback only.
  if ((SLURM_JOB_NUM_NODES > 1)); then
    start_ray
    added+=(--address "$address")
  fi
fi

status=130
if [[ -z $signal ]]; then
  rollbench "$command" "${added[@]}" "$@" 8>&- &
  running=$!
  # A signal ends `wait` early, while the command is still saving.
  while kill -0 "$running" 2>/dev/null; do wait "$running" || true; done
  wait "$running" && status=0 || status=$?
fi

if [[ $signal == USR1 && $status != 0 && ${#added[@]} != 0 ]]; then
  if ((${SLURM_RESTART_COUNT:-0} < most_requeues)); then
    echo "The time limit is near. The run is saved, and the job is requeued to resume it." >&2
    stop_ray
    scontrol requeue "$SLURM_JOB_ID"
  else
    echo "The job was requeued $most_requeues times. Submit it again with --resume and its --out." >&2
  fi
fi
exit "$status"
