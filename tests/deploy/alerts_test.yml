# For `promtool test rules`: each alert fires on its fault, and stays quiet on what resembles it.
rule_files:
  - ../../deploy/prometheus/alerts.yml
evaluation_interval: 15s

tests:
  - name: stalled
    interval: 15s
    input_series:
      - {series: 'rollbench_samples_total{sweep="stuck", term="collected"}', values: 0+100x8 800x60}
      - {series: 'rollbench_actors{sweep="stuck"}', values: 2x70}
      - {series: 'rollbench_samples_total{sweep="over", term="collected"}', values: 0+100x8 800x60}
      - {series: 'rollbench_actors{sweep="over"}', values: 2x8 0x61}
      # A slow env, which hands off a rollout every four minutes.
      - {series: 'rollbench_samples_total{sweep="slow", term="collected"}', values: 0x15 9x15 18x15 27x15}
      - {series: 'rollbench_actors{sweep="slow"}', values: 2x70}
    alert_rule_test:
      - {eval_time: 7m, alertname: RollbenchStalled, exp_alerts: []}
      - eval_time: 11m
        alertname: RollbenchStalled
        exp_alerts:
          - exp_labels: {sweep: stuck, severity: critical}
            exp_annotations: {summary: Sweep stuck has collected no sample for over five minutes.}

  - name: dropping
    interval: 15s
    input_series:
      - {series: 'rollbench_samples_total{sweep="leaky", term="collected"}', values: 0+100x40}
      - {series: 'rollbench_samples_total{sweep="leaky", term="dropped"}', values: 0+4x40}
      - {series: 'rollbench_samples_total{sweep="leaky", term="lost"}', values: 0+4x40}
      - {series: 'rollbench_samples_total{sweep="sound", term="collected"}', values: 0+100x40}
      - {series: 'rollbench_samples_total{sweep="sound", term="used"}', values: 0+96x40}
      - {series: 'rollbench_samples_total{sweep="sound", term="dropped"}', values: 0+4x40}
      - {series: 'rollbench_samples_total{sweep="over", term="collected"}', values: 100x40}
      - {series: 'rollbench_samples_total{sweep="over", term="dropped"}', values: 50x40}
    alert_rule_test:
      - eval_time: 5m
        alertname: RollbenchDroppingSamples
        exp_alerts:
          - exp_labels: {sweep: leaky, severity: warning}
            exp_annotations: {summary: Sweep leaky drops or loses 8% of its samples.}

  - name: restarting
    interval: 1m
    input_series:
      - {series: 'rollbench_actor_restarts_total{sweep="crashy"}', values: 0x2 1x20}
      - {series: 'rollbench_actor_restarts_total{sweep="sound"}', values: 0x23}
    alert_rule_test:
      - eval_time: 4m
        alertname: RollbenchActorsRestarting
        exp_alerts:
          - exp_labels: {sweep: crashy, severity: warning}
            exp_annotations: {summary: "Sweep crashy has restarted a process, so some points are degraded."}
      - {eval_time: 15m, alertname: RollbenchActorsRestarting, exp_alerts: []}

  - name: down
    interval: 1m
    input_series:
      - {series: 'up{job="rollbench", instance="gone"}', values: 1 0x10}
      - {series: 'up{job="rollbench", instance="restarted"}', values: 1x5 0x1 1x4}
    alert_rule_test:
      - eval_time: 7m
        alertname: RollbenchDown
        exp_alerts:
          - exp_labels: {job: rollbench, instance: gone, severity: critical}
            exp_annotations: {summary: The exporter at gone does not answer.}
