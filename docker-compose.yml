# A Ray cluster, the service, Prometheus and Grafana on one machine. See docs/service.md.
name: rollbench

# Docker passes its proxy settings to every container. Calls between these must bypass the proxy.
x-direct: &direct
  no_proxy: &our-hosts localhost,127.0.0.1,head,service,prometheus
  NO_PROXY: *our-hosts

x-rollbench: &rollbench
  # `up` builds only an image that it lacks: change the tag when this file needs a newer one.
  image: rollbench:0.1.0-4
  # Never pull this image. It is not published, so a registry's image of this name is a stranger's.
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment: *direct

x-ray-node: &ray-node
  <<: *rollbench
  # Restarting also recovers a slow first start: a Ray node exits if its agents take over 15 s to load.
  restart: unless-stopped
  # Ray's object store uses shared memory. With Docker's default of 64 MB, Ray would put it on disk.
  shm_size: 2gb
  environment:
    <<: *direct
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN_PATH: /tokens/ray
  volumes:
    - tokens:/tokens:ro

# Health checks take CPU time from the benchmark, so they are kept cheap. They are frequent only
# where another service waits for them. `start_interval` would need Docker Engine 25.
x-health: &health
  start_period: 3m
  interval: 60s
  timeout: 30s

x-awaited: &awaited
  <<: *health
  interval: 5s

services:
  tokens:
    <<: *rollbench
    # Only one service builds the image, because builds that share a tag collide.
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args:
        BASE: ${ROLLBENCH_BASE:-python:3.11.13-slim-bookworm}
        PACKAGES: ${ROLLBENCH_PACKAGES:-}
        TORCH_INDEX: ${ROLLBENCH_TORCH_INDEX:-}
    command: make-tokens /tokens/ray /tokens/service
    volumes:
      - tokens:/tokens

  # This runs as root, so that it can read a private checkout and check what user 10001 can read.
  # The mount option `z` is for SELinux.
  files:
    <<: *rollbench
    command: share-files ${ROLLBENCH_WEB_PORT:-8080}
    user: "0"
    cap_add: [DAC_OVERRIDE, SETGID, SETUID]
    network_mode: none
    volumes:
      - ./deploy/prometheus:/checkout/prometheus:ro,z
      - ./deploy/grafana:/checkout/grafana:ro,z
      - ${ROLLBENCH_ENVS:-./examples}:/envs:ro,z
      - config:/config

  head:
    <<: *ray-node
    command: ray-node --head --port 6379 --num-cpus 0 --object-store-memory 200000000
    depends_on:
      tokens: {condition: service_completed_successfully}
    healthcheck:
      <<: *awaited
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
      <<: *awaited
      test: [CMD, bash, -c, "grep -qsx raylet /proc/[0-9]*/comm"]

  # A Ray driver must run on a node, so the service is also a node. Its one CPU is for the learner.
  service:
    <<: *ray-node
    command: >-
      ray-node --address head:6379 --num-cpus 1 --object-store-memory 1500000000 --
      rollbench serve --host 0.0.0.0 --port 50051 --metrics-host 0.0.0.0 --metrics-port 9464
      --web-host 0.0.0.0 --web-port 8080
      --data-dir /data --token-file /tokens/service --env-dir /config/envs --address head:6379
    ports:
      - 127.0.0.1:${ROLLBENCH_PORT:-50051}:50051
      - 127.0.0.1:${ROLLBENCH_WEB_PORT:-8080}:8080
    volumes:
      - tokens:/tokens:ro
      - runs:/data
      - config:/config:ro
      - ${ROLLBENCH_ENVS:-./examples}:/envs:ro,z
    # A run gets 15 seconds to save itself, and Docker would kill it after 10.
    stop_grace_period: 30s
    # This order saves the current run before its workers stop, and resumes it only once they are back.
    depends_on:
      files: {condition: service_completed_successfully}
      worker: {condition: service_healthy}
    healthcheck:
      <<: *awaited
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/50051"]

  # The env waits instead of computing, so the curve rises on any number of cores.
  # The request id keeps a later `docker compose up` from queueing it again.
  first-sweep:
    <<: *rollbench
    command:
      - bash
      - -c
      - >-
        echo "The curve is drawn at http://127.0.0.1:${GRAFANA_PORT:-3000}"
        && exec rollbench runs submit Synthetic-v0 --env-kwargs '{"wait_ms": 1}' --actors 1,2,4
        --batch-size 256 --repeats 3 --cluster-wait 120 --request-id first-sweep --wait
        --server service:50051 --token-file /tokens/service
    volumes:
      - tokens:/tokens:ro
    depends_on:
      service: {condition: service_healthy}
      prometheus: {condition: service_started}

  prometheus:
    image: prom/prometheus:v3.15.0
    restart: unless-stopped
    command: --config.file=/config/prometheus/prometheus.yml --storage.tsdb.path=/prometheus
    ports:
      - 127.0.0.1:${PROMETHEUS_PORT:-9090}:9090
    volumes:
      - config:/config:ro
      - prometheus:/prometheus
    depends_on:
      files: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, wget, -Y, "off", -qO, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:13.2.3
    restart: unless-stopped
    environment:
      <<: *direct
      # Anyone on this machine may view the dashboards, and there is no account whose password could be guessed.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_PATHS_PROVISIONING: /config/grafana/provisioning
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /config/grafana/dashboards/sweeps.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      # Otherwise Grafana downloads plugins at every start. The Prometheus plugin is in the image.
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    ports:
      - 127.0.0.1:${GRAFANA_PORT:-3000}:3000
    volumes:
      - config:/config:ro
      - grafana:/var/lib/grafana
    depends_on:
      prometheus: {condition: service_started}
    healthcheck:
      <<: *health
      test: [CMD, wget, -Y, "off", -qO, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  tokens:
  config:
  runs:
  prometheus:
  grafana:
