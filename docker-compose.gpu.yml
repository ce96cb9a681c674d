# Gives the learner and the inference server a GPU:
# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
services:
  service:
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
