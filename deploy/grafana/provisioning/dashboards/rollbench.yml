# Has Grafana load the dashboards that docker-compose.yml gives it.
apiVersion: 1
providers:
  - name: rollbench
    type: file
    options:
      path: /config/grafana/dashboards
