"""A release's results open whole, and can be reported, compared and resumed."""

import csv
import json
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from rollbench import bench
from rollbench.bench import machine
from rollbench.cli.main import cli
from rollbench.runtime.launch import launch
from tests.release.stored import for_releases_with, losses, read

RESULTS = ["sweep", "interrupted", "serial", "ppo", "sac", "custom", "micro", "profile"]
RESULTS += ["dqn", "raw", "recurrent", "own", "tune", "ab", "measure"]


def rollbench(*arguments):
    outcome = CliRunner().invoke(cli, arguments, catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.stdout


def medians(stored):
    """The measured rates, of points or of cases, that a stored result holds."""
    rates = [point["samples_per_second"] for point in stored.get("points", [])]
    rates += [case["per_second"] for case in stored.get("cases", [])]
    return [rate["median"] for rate in rates if rate]


def as_if_measured_here(folder):
    """A sweep resumes only on the hardware that it began on."""
    stored = read(folder)
    stored["machine"] |= machine.describe().model_dump(include={"cpu", "usable_cores", "gpus"})
    (folder / "result.json").write_text(json.dumps(stored))
    return stored


def test_a_changed_or_missing_value_is_a_loss_and_a_new_one_is_not():
    then = {"a": [{"b": 1, "c": None}], "d": [1]}
    assert losses(then, {"a": [{"b": 1, "c": None, "new": 2}], "d": [1], "new": 3}) == []
    assert losses(then, {"a": [{"b": 2}], "d": []}) == [".a.0.c", ".a.0.b", ".d"]


@for_releases_with(RESULTS)
def test_it_opens_whole(release, name):
    assert losses(read(release / name), json.loads(bench.render(bench.load(name), "json"))) == []


@for_releases_with(RESULTS)
def test_it_is_reported_as_a_table_csv_and_page(release, name):
    stored = read(release / name)
    subject = stored["cases"][0]["suite"] if name == "micro" else stored["config"]["env"]
    assert subject in rollbench("report", name)
    assert subject in rollbench("report", name, "--html")
    cells = {
        cell for row in csv.reader(rollbench("report", name, "--csv").splitlines()) for cell in row
    }
    slices = [pair["new"]["seconds"] for pair in stored.get("pairs", [])]  # of `ab`
    figures = medians(stored) or slices or [stored["evaluation"]["mean_return"]]
    assert set(map(str, figures)) <= cells


def test_a_sweep_has_its_chart_its_forecast_and_its_answer(release):
    rows = csv.DictReader(rollbench("report", "sweep", "--csv").splitlines())
    reported = [int(row["actors"]) for row in rows if row["kind"] == "forecast"]
    assert reported == [each["actors"] for each in read(release / "sweep")["forecast"]] != []
    for file in ("chart.svg", "chart.png"):
        rollbench("report", "sweep", "--out", file)
    assert ElementTree.parse("chart.svg").getroot().tag.endswith("svg")
    assert (release / "chart.png").read_bytes().startswith(b"\x89PNG")
    for name in ("sweep", "interrupted", "serial"):
        actors = read(release / name)["recommendation"]["actors"]
        assert f"{actors} actor" in bench.render(bench.load(name), "answer")


@pytest.mark.parametrize("name", ["sweep", "micro", "profile"])
def test_it_equals_itself_in_every_format_of_comparison(release, name):
    compared = json.loads(rollbench("compare", name, name, "--json"))
    assert {point["ratio"] for point in compared["points"]} == {1}
    assert not compared["regressed"] and not compared["differences"]
    subject = compared["points"][0].get("suite", "CartPole-v1")
    assert subject in rollbench("compare", name, name)
    assert subject in rollbench("compare", name, name, "--markdown")


def test_two_of_its_sweeps_compare(release):
    compared = bench.compare("sweep", "interrupted")
    (point,) = compared.points
    assert point.base.median == medians(read(release / "sweep"))[0]
    assert point.new.median == medians(read(release / "interrupted"))[0]
    assert point.ratio > 0 and compared.only_in_base == [(2, 8)]


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("sweep", "sweep CartPole-v1 --actors 1,2 --hidden 8 --batch-size 512"),
        ("micro", "micro env --envs 4"),
        ("profile", "profile CartPole-v1 --hidden 8 --batch-size 64"),
    ],
    ids=["sweep", "micro", "profile"],
)
def test_it_compares_with_a_run_of_today(release, name, command):
    quick = "--backend serial --device cpu --seconds 0.02 --repeats 1 --out today"
    rollbench(*command.split(), *quick.split())
    compared = bench.compare(name, "today")
    assert compared.points and not compared.only_in_new
    for point in compared.points:
        assert point.base.median in medians(read(release / name)) and point.ratio > 0


def test_a_finished_sweep_takes_more_repeats_and_keeps_its_training_runs(release):
    stored = as_if_measured_here(release / "serial")
    result = bench.sweep(**stored["config"] | {"repeats": 3}, out="serial", resume=True)
    (before,), (after,) = stored["points"], read(release / "serial")["points"]
    assert (result.status, after["status"], len(after["repeats"])) == ("complete", "ok", 3)
    assert losses(before["repeats"], after["repeats"][:2]) == []
    assert losses(before["time_to_target"], after["time_to_target"]) == []


def test_an_interrupted_ray_sweep_goes_on_from_its_last_repeat(release, monkeypatch):
    def launch_serially(settings, *arguments, **options):
        """Starting Ray is slow, and a runtime never sees the stored result."""
        return launch(settings.model_copy(update={"backend": "serial"}), *arguments, **options)

    monkeypatch.setattr("rollbench.bench.experiment.launch", launch_serially)
    stored = as_if_measured_here(release / "interrupted")
    assert stored["status"] == "interrupted"
    resumed = json.loads(rollbench("sweep", "--resume", "--out", "interrupted", "--json"))
    assert resumed["status"] == "complete"
    assert losses(stored["config"], resumed["config"]) == []
    for group in ("points", "baselines"):
        for before, after in zip(stored[group], resumed[group], strict=True):
            assert len(after["repeats"]) == stored["config"]["repeats"]
            assert losses(before["repeats"], after["repeats"][: len(before["repeats"])]) == []
