# Alerts on a run that is going wrong.
groups:
  - name: rollbench
    rules:
      # The counters also stand still between runs and during a baseline, when no actor is up.
      - alert: RollbenchStalled
        expr: >-
          sum by (sweep) (increase(rollbench_samples_total{term="collected"}[1m])) == 0
          and on (sweep) rollbench_actors > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Sweep {{ $labels.sweep }} has collected no sample for over five minutes.

      - alert: RollbenchDroppingSamples
        expr: >-
          sum by (sweep) (increase(rollbench_samples_total{term=~"dropped|lost"}[2m]))
          / sum by (sweep) (increase(rollbench_samples_total{term="collected"}[2m])) > 0.05
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: >-
            Sweep {{ $labels.sweep }} drops or loses {{ $value | humanizePercentage }}
            of its samples.

      - alert: RollbenchActorsRestarting
        expr: sum by (sweep) (increase(rollbench_actor_restarts_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: Sweep {{ $labels.sweep }} has restarted a process, so some points are degraded.

      - alert: RollbenchDown
        expr: up{job="rollbench"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The exporter at {{ $labels.instance }} does not answer.
