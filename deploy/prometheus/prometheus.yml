# Scrapes the service of docker-compose.yml.
global:
  # A point's window lasts a few seconds. Keep the Grafana data source's timeInterval equal.
  scrape_interval: 2s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: rollbench
    static_configs:
      - targets: ["service:9464"]
