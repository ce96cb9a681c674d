"""Tests plans for a user's own trainer, and the curve that extends its measurements."""

import pytest

from rollbench.analysis.forecast.curves import Curve
from rollbench.bench import BadInput, plan, render
from rollbench.results.measure import CommandRun, MeasuredPoint, MeasureResult
from tests import fakes


def measured(rates, cores_each=1.0, repeats=5):
    def point(workers, rate):
        run = CommandRun.model_construct(cores_used=workers * cores_each, memory_bytes=2**28)
        rated = fakes.point(workers, fakes.around(rate)[:repeats], envs=0)
        return MeasuredPoint(**dict(rated), command=["train"], runs=[run] * repeats)

    fields = dict(fakes.sweep()) | {"kind": "measure"}
    return MeasureResult(**fields | {"points": [point(*each) for each in rates.items()]})


def test_a_curve_recovers_amdahls_law_and_its_interval_widens_with_distance():
    curve = Curve.fit([1, 2, 4], [1 / (0.1 + 0.9 / n) for n in (1, 2, 4)])
    rates = [curve.rate(n) for n in (4, 8, 64)]
    assert rates[-1].median == pytest.approx(1 / (0.1 + 0.9 / 64))
    widths = [each.high / each.low for each in rates]
    assert widths == sorted(set(widths)) and rates[-1].low < rates[0].median


def test_a_plan_goes_no_further_than_four_times_the_measured_workers(tmp_path):
    found = plan(measured({1: 100, 2: 200, 4: 400}), samples=1600 * 3600, out=tmp_path)
    best = found.options[0]
    assert (best.actors, best.cores, best.hours) == (16, 16, pytest.approx(1))
    assert best.hours_high > 4 and "no gain beyond 4 workers" in " ".join(found.answer)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["plan.html", "plan.json"]
    assert "Choose 16 cores" in render(found, "html")


def test_a_trainer_that_has_stopped_scaling_gets_no_larger_machine(tmp_path):
    (file := tmp_path / "machines.yaml").write_text(
        "learner: [{name: a, cores: 4, price_per_hour: 1}, {name: b, cores: 64, price_per_hour: 9}]"
    )
    found = plan(measured({1: 100, 2: 101, 4: 100}, 0.3), samples="1M", machines=file, deadline=1)
    assert [(each.learner, each.actors, each.meets_goal) for each in found.options] == [
        ("a", 1, False)
    ]


def test_one_count_of_workers_is_not_extended_and_one_repeat_is_refused():
    assert {each.actors for each in plan(measured({2: 100}), samples="1M").options} == {2}
    with pytest.raises(BadInput, match="at least 2 repeats"):
        plan(measured({1: 100, 2: 200}, repeats=1), samples="1M")
