# A Ray cluster, the service, Prometheus and Grafana on one machine. See docs/deploy.md.
name: rollbench

x-rollbench: &rollbench
  image: rollbench:0.1.0
  # The image is published nowhere: whatever a registry has under this name is not ours.
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-ray-node: &ray-node
  <<: *rollbench
  # Also covers a slow first start: a node gives up if its agents take over 15 seconds to load.
  restart: unless-stopped
  # The object store lives here. In Docker's default of 64 MB, Ray would move it to disk.
  shm_size: 2gb
  environment:
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN_PATH: /tokens/ray
  volumes:
    - tokens:/tokens:ro

# Checks take CPU time from the benchmark, so they are rare once a container is up.
x-health: &health
  start_period: 3m
  start_interval: 2s
  interval: 60s
  timeout: 30s

services:
  tokens:
    <<: *rollbench
    # Only one service builds the image, because builds that share a tag collide.
    pull_policy: build
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args:
        BASE: ${ROLLBENCH_BASE:-python:3.11.13-slim-bookworm}
        PACKAGES: ${ROLLBENCH_PACKAGES:-}
    command: make-tokens /tokens/ray /tokens/service
    volumes:
      - tokens:/tokens

  head:
    <<: *ray-node
    command: ray-node --head --port 6379 --num-cpus 0 --object-store-memory 200000000
    depends_on:
      tokens: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, bash, -c, ": </dev/tcp/head/6379"]

  worker:
    <<: *ray-node
    command: >-
      ray-node --address head:6379 --num-cpus ${ROLLBENCH_WORKER_CPUS:-4}
      --object-store-memory 1500000000
    deploy:
      replicas: 2
    depends_on:
      head: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, bash, -c, "grep -qsx raylet /proc/[0-9]*/comm"]

  # A Ray driver must sit on a node, so this is one too. Its one CPU is the learner's.
  service:
    <<: *ray-node
    command: >-
      ray-node --address head:6379 --num-cpus 1 --object-store-memory 1500000000 --
      rollbench serve --host 0.0.0.0 --port 50051 --metrics-host 0.0.0.0 --metrics-port 9464
      --data-dir /data --token-file /tokens/service --env-dir /envs --address head:6379
    ports:
      - 127.0.0.1:${ROLLBENCH_PORT:-50051}:50051
    volumes:
      - tokens:/tokens:ro
      - runs:/data
      - ${ROLLBENCH_ENVS:-./examples}:/envs:ro
    # A run gets 15 seconds to save itself, and Docker would kill it after 10.
    stop_grace_period: 30s
    # The run under way is saved before its workers go, and resumes only once they are back.
    depends_on:
      worker: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, rollbench, runs, health, --server, "127.0.0.1:50051"]

  # The env waits instead of computing, so the curve rises on any number of cores.
  # The request id keeps a later `docker compose up` from queueing it again.
  first-sweep:
    <<: *rollbench
    command: >-
      rollbench runs submit Synthetic-v0 --env-kwargs '{"wait_ms": 1}' --actors 1,2,4
      --cluster-wait 120 --request-id first-sweep --wait
      --server service:50051 --token-file /tokens/service
    volumes:
      - tokens:/tokens:ro
    depends_on:
      service: {condition: service_healthy}
      prometheus: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.15.0
    restart: unless-stopped
    command: --config.file=/etc/prometheus/prometheus.yml --storage.tsdb.path=/prometheus
    ports:
      - 127.0.0.1:${PROMETHEUS_PORT:-9090}:9090
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:13.2.3
    restart: unless-stopped
    environment:
      # Anyone on this machine may look, and there is no account whose password could be guessed.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/sweeps.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
    ports:
      - 127.0.0.1:${GRAFANA_PORT:-3000}:3000
    volumes:
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  tokens:
  runs:
  prometheus:
  grafana:
