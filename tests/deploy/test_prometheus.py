"""Checks Prometheus's configuration and alert rules with promtool."""

import subprocess

import pytest
import yaml

from tests.deploy.dashboards import PANELS, expression
from tests.deploy.hosts import REPOSITORY
from tests.needs import program


@pytest.mark.parametrize(
    "arguments",
    ["check config deploy/prometheus/prometheus.yml", "test rules tests/deploy/alerts_test.yml"],
)
def test_promtool_passes(arguments):
    command = [program("promtool"), *arguments.split()]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_inference_panels_turn_the_counters_into_means(tmp_path):
    growth = {
        'inference_rows_total{sweep="s"}': 96,
        'inference_batches_total{sweep="s"}': 4,
        'inference_requests_total{sweep="s"}': 8,
        'inference_queue_seconds_total{sweep="s"}': 0.5,
        'phase_seconds_total{sweep="s", role="inference", phase="inference"}': 0.5,
        'phase_seconds_total{sweep="s", role="inference", phase="transport"}': 0.25,
        'phase_seconds_total{sweep="s", role="inference", phase="blocked"}': 0.25,
        'phase_seconds_total{sweep="s", role="actors", phase="inference"}': 1,
    }
    expected = {"batch size": 24, "queue time": 1 / 16, "busy share": 0.75}
    series = [{"series": f"rollbench_{s}", "values": f"0+{by}x20"} for s, by in growth.items()]
    queries = [
        {
            "expr": expression(PANELS[f"Inference {name}"]["targets"][0]),
            "eval_time": "20s",
            "exp_samples": [{"labels": '{sweep="s"}', "value": value}],
        }
        for name, value in expected.items()
    ]
    test = {"interval": "1s", "input_series": series, "promql_expr_test": queries}
    file = tmp_path / "panels.yml"
    file.write_text(yaml.safe_dump({"evaluation_interval": "1s", "tests": [test]}))
    done = subprocess.run([program("promtool"), "test", "rules", file], capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
