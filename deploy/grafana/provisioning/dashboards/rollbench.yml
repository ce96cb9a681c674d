# Tells Grafana to load the dashboards that docker-compose.yml mounts.
apiVersion: 1
providers:
  - name: rollbench
    type: file
    options:
      path: /config/grafana/dashboards
