# The tests override only these parts of docker-compose.yml: the images, no Grafana, and no route out.
x-ours: &ours
  image: ${TEST_IMAGE}

services:
  tokens:
    <<: *ours
    build:
      network: host # pip reaches its index as it does on this machine
  files: *ours
  head: *ours
  worker: *ours
  service: *ours
  first-sweep: *ours
  prometheus:
    image: ${TEST_PROMETHEUS}
  grafana:
    profiles: [left-out]

networks:
  default:
    internal: true
