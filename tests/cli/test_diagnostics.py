"""The outputs that a training run's diagnostics, such as its losses, are written to."""

import json
import math
import re

import pytest
from click.testing import CliRunner
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from rollbench.cli.main import cli
from rollbench.server import exporter
from tests.envs import named


def test_diagnostics_reach_the_result_the_page_prometheus_and_tensorboard(tmp_path, monkeypatch):
    scraped, told = {}, exporter.Exporter.show_live

    def scrape(self, *arguments):
        told(self, *arguments)
        for sample in (sample for family in self.collect() for sample in family.samples):
            scraped[sample.labels.get("name", sample.name)] = sample.value

    monkeypatch.setattr(exporter.Exporter, "show_live", scrape)
    monkeypatch.setattr(exporter.Exporter, "await_scrape", lambda self: None)
    listening = exporter.listening
    monkeypatch.setattr(exporter, "listening", lambda each, host, port: listening(each, host, 0))
    words = "--backend serial --actors 1 --envs-per-actor 2 --batch-size 64 --max-steps 640 "
    words += " --eval-episodes 2 --eval-every 320"
    words += f" --metrics-port 1 --tensorboard --json --out {tmp_path} --env-kwargs"
    ran = CliRunner().invoke(cli, ["train", named("Clock"), *words.split(), '{"length": 4}'])
    assert ran.exit_code == 0, ran.output

    first, *_, last = readings = json.loads(ran.stdout)["diagnostics"]
    assert [each["samples"] for each in readings] == sorted({each["samples"] for each in readings})
    assert (last["samples"], last["values"]["episode_length"]) == (640, 4)
    assert first["values"]["entropy"] == pytest.approx(math.log(2), abs=0.01)
    assert 0 <= first["values"]["approx_kl"] < 0.01
    assert (scraped["episode_return"], scraped["rollbench_evaluation_return"]) == (4, 4)
    events, page = EventAccumulator(str(tmp_path / "tensorboard")), tmp_path / "report.html"
    events.Reload()
    for name in last["values"]:
        assert events.Tensors(f"training/{name}")[-1].step == 640
        assert name in scraped
        assert f'aria-label="{name.replace("_", " ")} against samples"' in page.read_text()
    curve = events.Tensors("evaluation/mean_return")
    assert [(e.step, make_ndarray(e.tensor_proto)) for e in curve] == [(320, 4), (640, 4)]
    for line in re.findall(r'<polyline [^>]* points="(.*?)"', page.read_text()) or [""]:
        across, up = zip(*(map(float, point.split(",")) for point in line.split()), strict=True)
        assert sorted(across) == list(across) and across[-1] == 290 and min(up) >= 28


def test_a_missed_target_comes_with_the_training_returns_trend(tmp_path):
    words = "--backend serial --actors 1 --envs-per-actor 2 --batch-size 64 --max-steps 640 "
    words += f"--eval-episodes 2 --target-return 5 --out {tmp_path} --env-kwargs"
    ran = CliRunner().invoke(cli, ["train", named("Clock"), *words.split(), '{"length": 4}'])
    assert "returned 4 in the run's first quarter, and 4 in its last" in " ".join(
        ran.stdout.split()
    )
