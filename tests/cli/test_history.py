"""`report` on a folder of many runs."""

import csv
import io
import json
import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from click.testing import CliRunner

from rollbench.analysis.compare.change_points import change_points
from rollbench.cli.main import cli
from rollbench.results import store
from tests.fakes import HOSTILE, failed, machine, point, sweep

RELEASES = Path(__file__).parents[1] / "release"


def report(*arguments):
    return CliRunner().invoke(cli, ["report", *map(str, arguments)], catch_exceptions=False)


def rows(folder):
    return list(csv.DictReader(io.StringIO(report(folder, "--csv").stdout)))


def save(folder, day, measured, **fields):
    began = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day)
    fields = {"machine": machine(commit=f"c{day}")} | fields
    store.save(sweep(measured, started_at=began, **fields), folder)
    (folder / "report.html").write_text(f"day {day}")


@pytest.fixture
def runs(tmp_path):
    """Save runs whose names sort newest first. Day 2 is an outlier, and day 6 begins a step."""
    for day, rate in enumerate([100, 101, 60, 99, 100, 100, 80, 81, None, 80, 79]):
        save(tmp_path / "runs" / f"{99 - day} #?%", day, point(1, rate) if rate else failed(1))
    return tmp_path / "runs"


def test_rates_come_by_date_and_commit_with_the_lasting_step_marked(runs):
    found = rows(runs)
    assert [row["commit"] for row in found] == [f"c{day}" for day in range(11)]
    assert {row["commit"]: float(row["step"]) for row in found if row["step"]} == {
        "c6": pytest.approx(0.8)
    }
    assert float(found[0]["low"]) < float(found[0]["per_second"]) == 100 < float(found[0]["high"])
    assert (found[8]["status"], found[8]["per_second"]) == ("failed", "")
    assert "20% slower from 2026-01-07 00:00, at commit c6." in " ".join(
        report(runs).stdout.split()
    )


def test_links_lead_from_the_page_to_each_report(runs, tmp_path):
    page = tmp_path / "site/index.html"
    assert report(runs, "--out", page).exit_code == 0
    links = set(re.findall(r'href="([^"#?]*)"', page.read_text()))
    reached = {(page.parent / unquote(link)).read_text() for link in links}
    assert reached == {f"day {day}" for day in range(11)}


def test_only_what_changes_the_speed_divides_a_series(tmp_path):
    save(tmp_path / "a", 0, point(1, 100), config={"label": "x", "seed": 3, "repeats": 9})
    save(tmp_path / "b", 1, point(1, 100))
    older = json.loads((tmp_path / "b/result.json").read_text())
    del older["config"]["wrapper"]
    (tmp_path / "b/result.json").write_text(json.dumps(older))
    save(tmp_path / "deeper/c", 2, point(1, 100), config={"epochs": 77})
    save(tmp_path / "d", 3, point(1, 100), machine=machine(cpu="Other"))
    variants = {row["run"]: row["variant"] for row in rows(tmp_path)}
    assert variants["a"] == variants["b"] and len(set(variants.values())) == 3
    assert "epochs 77" in variants["deeper/c"] and "Other" in variants["d"]


def test_every_kind_of_an_earlier_release_is_listed(tmp_path):
    kinds = {"sweep", "micro", "profile", "ppo", "interrupted"}
    for kind in kinds:
        shutil.copytree(RELEASES / "1e8a926" / kind, tmp_path / kind)
    assert {row["run"] for row in rows(tmp_path) if row["per_second"]} == kinds


def test_a_broken_result_is_named_and_a_looping_link_is_passed_over(runs):
    (runs / "cut").mkdir()
    (runs / "cut/result.json").write_text("{")
    (runs / "loop").symlink_to(runs)
    outcome = report(runs, "--csv")
    assert (outcome.exit_code, outcome.stdout.count("\n")) == (0, 12)
    assert "cut/result.json is cut short" in outcome.stderr


def test_text_stays_text(tmp_path):
    names = {"config": {"env": HOSTILE, "label": HOSTILE}, "machine": machine(commit=HOSTILE)}
    save(tmp_path / '"><script>', 0, point(1, 100), **names)
    page, table = report(tmp_path, "--html").stdout, report(tmp_path).stdout
    assert "<script" not in page and "&lt;script" in page
    assert "\x1b" not in table and "\\x1b" in table
    assert all(rows(tmp_path)[0][name].startswith("'=1+1") for name in ("label", "commit"))


def test_no_runs_file_is_replaced(runs):
    page = next(runs.glob("*/report.html"))
    assert report(runs, "--out", page).exit_code == 2
    assert page.read_text().startswith("day")


@pytest.mark.parametrize(
    ("rates", "found"),
    [
        ([100] * 6 + [70] * 2, {}),
        ([100] * 6 + [70] * 3, {6: 0.7}),
        ([70] * 2 + [100] * 6, {}),
        ([100] * 9 + [70] * 4 + [100] * 9, {9: 0.7, 13: 1 / 0.7}),
        ([100] * 9 + [97] * 9, {}),
    ],
)
def test_a_step_is_large_and_lasts(rates, found):
    assert change_points(rates) == pytest.approx(found)


@pytest.mark.parametrize(("runs", "noise"), [(10, 0.05), (50, 0.1), (300, 0.2)])
def test_noise_is_seldom_taken_for_a_step(runs, noise):
    random = np.random.default_rng(0)
    assert sum(bool(change_points(random.lognormal(0, noise, runs))) for _ in range(100)) <= 5


def test_a_step_of_three_times_the_noise_is_found_where_it_is():
    random, levels = np.random.default_rng(0), np.repeat([1, 0.9], 20)
    found = [list(change_points(levels * random.lognormal(0, 0.03, 40))) for _ in range(100)]
    assert sum(len(each) == 1 and abs(each[0] - 20) <= 1 for each in found) >= 90


def test_two_spellings_of_one_path_make_one_series(tmp_path):
    for day, folder in enumerate(["./", ""]):
        config = {"env": f"{folder}env.py:Env", "wrapper": [f"{folder}env.py:Wrap(a='./b')"]}
        save(tmp_path / str(day), day, point(1, 100), config=config)
    assert report(tmp_path).stdout.count("PPO on") == 1
