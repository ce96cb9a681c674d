"""The page is whole, self-contained and inert, and its chart draws only what was measured."""

import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import pytest
from matplotlib.figure import Figure

from rollbench.core.errors import BadInput
from rollbench.report import charts
from rollbench.report.formats import html
from rollbench.report.views.sweep_answer import answer
from tests import fakes


class Page(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html.render(result).encode().decode())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def page():
    return Page(fakes.full_sweep())


def drawn(result, monkeypatch):
    """The axes of the throughput chart, as they are when it is saved."""
    figures = []
    save = Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda *a, **k: (figures.append(a[0]), save(*a, **k)))
    charts.throughput_svg(result)
    return figures[0].axes[0]


def test_the_answer_comes_first_then_its_chart_and_its_reasons(page):
    first, *reasons = answer(fakes.full_sweep())
    parts = [
        *(first, "out of memory", "ideal scaling", *reasons),
        *("Where the time goes", fakes.ENV_BOUND.evidence),
        *("mean return", "seeds on target", "412,345", "target_return", "Linux-6.8-x86_64"),
    ]
    positions = [page.text.index(part) for part in parts]
    assert positions == sorted(positions)
    assert page.tags.count("svg") == 2
    assert ("title", "update 92.6%") in page.attributes


def test_a_further_role_gets_a_column_of_time_and_of_hosts():
    time = {"actors": {"env_step": 1.0}, "extra": {"inference": 1.0}}
    point = fakes.point(1, 100).model_copy(
        update={"time": time, "hosts": {"actors": ["a"], "extra": ["b"]}}
    )
    page = Page(fakes.sweep(point))
    assert page.text.count("extra") == 2
    assert ("title", "inference 100.0%") in page.attributes


def test_a_forecasts_ceilings_are_headed_in_words():
    forecast = fakes.forecast(8, 350)
    forecast.ceilings["policy_lag"] = 900
    assert "policy lag ceiling" in Page(fakes.sweep(fakes.point(1, 100), forecast=[forecast])).text


def test_the_page_refers_to_nothing_outside_itself(page):
    links = [value for name, value in page.attributes if name.endswith(("href", "src"))]
    ids = [value for name, value in page.attributes if name == "id"]
    assert links
    assert set(links) <= {f"#{each}" for each in ids}
    assert not {"script", "link", "img", "iframe"} & set(page.tags)
    assert not re.search(r"@import|url\(", page.text)


def test_users_text_stays_text():
    page = Page(fakes.hostile_sweep())
    assert "script" not in page.tags
    assert page.text.count("<script>alert(1)</script>") >= 10
    assert not re.search("[\x1b\x9b\u202e]", page.text)


@pytest.mark.parametrize(
    ("result", "phrase", "chart_count"),
    [
        (fakes.train(), "The target of 475 was reached", 1),
        (fakes.train(status="running", training=None, evaluation=None), "has not finished", 0),
        (fakes.sweep(fakes.failed(1), fakes.pending(2), status="failed"), "the env crashed", 0),
        (fakes.sweep(fakes.point(1, [0.02])), "no interval", 1),
    ],
    ids=["train", "train just begun", "nothing measured", "one value"],
)
def test_partial_results_and_training_runs_have_pages(result, phrase, chart_count):
    page = Page(result)
    assert phrase in page.text
    assert page.tags.count("svg") == chart_count


def test_the_chart_draws_the_figures_and_leaves_out_a_failed_point(monkeypatch):
    points = [fakes.point(1, 100), fakes.failed(2), fakes.point(4, 300), fakes.pending(6)]
    result = fakes.sweep(
        *points, baselines=[fakes.point(1, 120)], forecast=[fakes.forecast(8, 350)]
    )
    axes = drawn(result, monkeypatch)
    lines = {line.get_label(): line.get_xydata().tolist() for line in axes.lines}
    assert lines["8 envs per actor"] == [[1, 100], [4, 300]]
    assert lines["ideal scaling"] == [[1, 100], [8, 800]]
    assert lines["forecast"] == [[8, 350]]
    assert lines["recommended"] == [[4, 300]]
    assert {y for _, y in lines["one process"]} == {120}
    rate = points[2].samples_per_second
    assert [[4, rate.low], [4, rate.high]] in lines.values()
    assert not {2, 6} & {x for line in lines.values() for x, _ in line}
    assert "2\nfailed" in [label.get_text() for label in axes.get_xticklabels()]


def test_the_saved_chart_keeps_its_title_as_text_whatever_the_users_style(tmp_path):
    result = fakes.sweep(fakes.point(1, 100), config={"env": "$\\frac{$ <b>&\x1b 環境"})
    with matplotlib.rc_context({"text.usetex": True}):
        file = charts.save_throughput(result, tmp_path / "chart.svg")
    assert "PPO on $\\frac{$ <b>&\\x1b 環境" in ElementTree.parse(file).getroot().itertext()


def test_a_chart_needs_a_figure_and_a_known_suffix(tmp_path):
    with pytest.raises(BadInput, match="no chart"):
        charts.save_throughput(fakes.sweep(fakes.failed(1)), tmp_path / "chart.svg")
    with pytest.raises(BadInput, match=r"\.svg or \.png"):
        charts.save_throughput(fakes.full_sweep(), tmp_path / "chart.gif")


def test_everything_after_the_reasons_is_folded():
    _, _, rest = html.render(fakes.full_sweep()).rpartition("</section>")
    assert re.sub(r"(?s)<details>.*?</details>|</\w+>", "", rest).strip() == ""


def test_only_settings_that_differ_from_their_defaults_are_listed():
    listed = re.findall("<dt>(.*?)</dt>", html.render(fakes.sweep(config={"epochs": 9})))
    assert listed[: listed.index("host")] == ["env", "algo", "epochs"]


def test_the_command_to_try_reads_as_it_is_typed():
    command = 'rollbench sweep E --env-kwargs \'{"a": "<b>"}\''
    verdict = fakes.ENV_BOUND.model_copy(update={"command": command})
    assert command in Page(fakes.sweep(fakes.point(1, 100, verdict=verdict))).text


def test_a_quoted_command_is_set_as_code():
    page = Page(fakes.sweep(warnings=["Run `rollbench probe <b>` there."]))
    assert "Run rollbench probe <b> there." in page.text and "code" in page.tags


def test_the_band_has_a_label_and_no_interval_leaves_the_chart(monkeypatch):
    result = fakes.sweep(fakes.point(1, [60, 140]), baselines=[fakes.point(1, 90)])
    axes = drawn(result, monkeypatch)
    assert "one process's interval" in [text.get_text() for text in axes.get_legend().get_texts()]
    assert result.points[0].samples_per_second.high > axes.get_ylim()[1]
    assert max(max(line.get_ydata()) for line in axes.lines) == axes.get_ylim()[1]


def test_one_evaluation_is_not_drawn_as_a_curve():
    result = fakes.train()
    result.curve = result.curve[-1:]
    assert "svg" not in Page(result).tags and "svg" in Page(fakes.train()).tags
