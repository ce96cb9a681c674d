"""Micro-benchmarks and profiles in `report` and `compare`. The figures are invented."""

import csv
import io
from datetime import UTC, datetime

import pytest
from rich.console import Console

from rollbench.analysis.compare.comparison import compare
from rollbench.analysis.statistics import estimate
from rollbench.core.errors import BadInput
from rollbench.report.formats import csv as csv_report
from rollbench.report.formats import html, markdown, terminal
from rollbench.results import store
from rollbench.results.figures import duration, size
from rollbench.results.micro import Case, CaseRepeat, Facts, MicroResult, Spread
from rollbench.results.profile import Function, ProfileResult, RoleProfile
from tests.fakes import HOSTILE, around, machine, point, sweep


def case(suite, name, rate, **fields):
    window = CaseRepeat(seconds=2, calls=8000, items=2 * rate, per_second=rate)
    figures = {"status": "ok", "per_second": estimate(around(rate)), "repeats": [window]}
    return Case(suite=suite, name=name, unit="steps", **figures | fields)


def header(env):
    return {
        "status": "complete",
        "started_at": datetime(2026, 1, 2, tzinfo=UTC),
        "config": {"env": env, "algo": "ppo"},
        "machine": machine(),
        "threads": {"learner": 1},
    }


def micro(*cases, env="CartPole-v1"):
    suites = {each.suite: f"A call steps {env}." for each in cases}
    return MicroResult(suites=suites, cases=list(cases), **header(env))


def profile(plain=1000, profiled=400, name="physics"):
    function = Function(
        name=name, file=f"/code/{name}", line=7, yours=True, calls=12, own_seconds=3,
        total_seconds=3.5, mostly_in="time.sleep",
    )  # fmt: skip
    return ProfileResult(
        cases=[case("training", "unprofiled", plain), case("training", "profiled", profiled)],
        time={"actors": {"env_step": 0.9, "blocked": 0.1}},
        roles=[RoleProfile(role="actors", seconds=4, your_seconds=3.2, functions=[function])],
        **header("CartPole-v1"),
    )


def printed(renderable):
    console = Console(file=io.StringIO(), width=100, color_system=None)
    console.print(renderable)
    return console.file.getvalue()


def squeezed(result):
    return " ".join(printed(terminal.render(result)).split())


def rows(result):
    return list(csv.DictReader(io.StringIO(csv_report.render(result))))


def test_a_micro_report_shows_every_figure(tmp_path):
    spread = Spread(mean=3e-6, least=1e-6, p10=2e-6, median=3e-6, p90=4e-3, p99=0.5, greatest=6)
    facts = Facts(first_reset_seconds=2, first_call_seconds=1, checksum="0badcafe")
    result = micro(
        case("env", "single", 12_345, call_seconds=spread, facts=facts, parts={"draw": 1.0}),
        Case(suite="env", name="sync", unit="steps", status="failed", error="it broke"),
    )
    assert store.load(store.save(result, tmp_path)) == result
    text = squeezed(result)
    assert "single 12,300 12,200 to 12,500 250 µs 0badcafe sync failed" in text
    assert "single 1.00 µs 2.00 µs 3.00 µs 4.00 ms 500 ms 6.00 s" in text
    assert "single 2.00 s 1.00 s –" in text
    assert "env (sync) failed: it broke Measured 1 of 2 cases; 1 failed." in text
    assert all(phrase in html.render(result) for phrase in ("0badcafe", "500 ms", "it broke"))
    measured, stage, failed = rows(result)
    assert (measured["per_second"], measured["p99_seconds"]) == ("12345.0", "0.5")
    assert (stage["stage"], stage["share"], failed["per_second"]) == ("draw", "1.0", "")


def test_a_profile_report_marks_your_code_and_states_the_overhead(tmp_path):
    result = profile()
    assert store.load(store.save(result, tmp_path)) == result
    text = squeezed(result)
    assert "400 2.5×" in text
    assert "actors 90% 10%" in text
    assert "75.0% 87.5% 12 * physics (physics:7) → time.sleep" in text
    assert "Actors: 80% of the time is in your code" in text
    assert "* physics (physics:7)" in html.render(result)
    assert (rows(result)[-1]["name"], rows(result)[-1]["share"]) == ("physics", "0.75")


@pytest.mark.parametrize(
    "result", [micro(case("env", "single", 1, error=HOSTILE), env=HOSTILE), profile(name=HOSTILE)]
)
def test_users_text_stays_text(result):
    text, page = squeezed(result), html.render(result)
    assert "[bold]x[/nope] :smile:" in text
    assert "&lt;script&gt;" in page and "<script>" not in page
    assert not any("\x1b" in each for each in (text, page, csv_report.render(result)))
    assert not any(cell.startswith("=") for row in rows(result) for cell in row.values())


def test_micro_runs_are_compared_case_by_case():
    broken = Case(suite="env", name="b", unit="steps", status="failed", error="it broke")
    base = micro(*(case(s, n, 100) for s in ("ppo", "env") for n in "ab"), case("sac", "a", 1))
    new = micro(case("ppo", "a", 100), case("ppo", "b", 70), case("env", "a", 130), broken)
    comparison = compare(base, new)
    assert [each.change for each in comparison.points] == [
        *("no change", "slower", "faster", "failed")
    ]
    assert comparison.regressed
    for text in (printed(terminal.render(comparison)), markdown.render(comparison)):
        assert "ppo: b" in text and "not compared: sac: a." in text and "of 4 cases" in text


def test_profiles_are_compared_without_the_profiler():
    assert not compare(profile(), profile(profiled=100)).regressed
    assert compare(profile(), profile(plain=500)).regressed


def test_runs_with_nothing_in_common_are_refused():
    with pytest.raises(BadInput, match="BASE is a sweep result and NEW is a micro result"):
        compare(sweep(point(1, 100)), micro(case("ppo", "a", 1)))
    with pytest.raises(BadInput, match="no case in common: BASE has sac: a; NEW has ppo: a"):
        compare(micro(case("sac", "a", 1)), micro(case("ppo", "a", 1)))


def test_units_change_where_rounding_does():
    assert [duration(each) for each in (9.99e-4, 9.9999e-4, 0.99999)] == [
        *("999 µs", "1.00 ms", "1.00 s")
    ]
    assert [size(each) for each in (512, 2**20, 3 * 2**40)] == [
        *("0.500 KiB", "1.00 MiB", "3,070 GiB")
    ]
