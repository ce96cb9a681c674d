"""`sweep --vary`: any option as an axis."""

import csv
import io

import pytest

from rollbench.bench import BadInput, compare, load, render, sweep, train
from rollbench.cli import config_file
from rollbench.config.settings import Settings
from rollbench.server import series, wire
from rollbench.server.allow_list import AllowList, NotAllowed
from rollbench.server.limits import Limits
from tests import fakes

QUICK = {"backend": "serial", "actors": 1, "envs_per_actor": 2, "seconds": 0.02, "repeats": 2}
QUICK |= {"hidden": 4, "device": "cpu"}


def parsed(vary, **settings):
    return Settings.parse({"env": "Synthetic-v0", "vary": vary, **settings})


@pytest.mark.parametrize(
    ("vary", "name", "values"),
    [
        ("batch_size=512,1024", "batch_size", [512, 1024]),
        (" --Batch-Size = 512, 1e3, ", "batch_size", [512, 1000]),
        ("batch_size=[512, 1024]", "batch_size", [512, 1024]),
        ({"batch-size": [512, 1024]}, "batch_size", [512, 1024]),
        ("hidden=[8,8],[16]", "hidden", [[8, 8], [16]]),
        ("normalize=true,no", "normalize", [True, False]),
        ("vectorization=Sync,threads", "vectorization", ["sync", "threads"]),
        ("network=a.py:Net,null", "network", ["a.py:Net", None]),
        ("env_kwargs.Wait=1,2.5,'1',\"a,b\"", "env_kwargs.Wait", [1, 2.5, "1", "a,b"]),
    ],
)
def test_values_are_read_as_they_are_typed(vary, name, values):
    assert [overrides for overrides, _ in parsed(vary).variants()] == [{name: v} for v in values]


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ("epochs", "needs NAME=V1,V2"),
        ("epoch=1,2", "did you mean 'epochs'"),
        ("epochs=1,x", "with epochs=x: --epochs"),
        ("epochs=2,2.0", "names a value twice"),
        (["epochs=1,2", "epochs=3"], "names a setting twice"),
        ("batch_size=1,024", "ambiguous"),
        ("repeats=1,2", "one for the whole sweep"),
        ("hidden.size=1,2", "takes a dot only"),
        ([f"env_kwargs.{key}=1,2,3,4,5,6,7" for key in "abc"], "343 combinations"),
    ],
)
def test_a_mistake_is_named(vary, message):
    with pytest.raises(BadInput, match=message):
        parsed(vary)


def test_a_config_file_may_give_a_mapping(tmp_path):
    (tmp_path / "c.yaml").write_text("env: E\nvary:\n  epochs: [1, 2]\n  env_kwargs.a: x, y\n")
    assert len(Settings.parse(config_file.read(tmp_path / "c.yaml")).variants()) == 4


def test_the_sweeps_own_axes_stay_its_axes():
    settings = parsed("actors=1,3")
    assert (settings.actors, settings.vary) == ((1, 3), ())


def test_a_variant_has_the_defaults_of_its_own_flags_even_across_the_wire():
    def batches(settings):
        sent = wire.settings_message(settings.model_dump(mode="json", exclude_unset=True))
        return [each.batch_size for _, each in wire.settings_from(sent).variants()]

    assert batches(parsed("algo=ppo,sac")) == [2048, 256]
    assert batches(parsed("algo=ppo,sac", batch_size=2048)) == [2048, 2048]


def test_each_variant_runs_with_its_own_settings_and_resumes(tmp_path):
    vary = ["batch_size=32,64", "env_kwargs.episode_length=5,9"]
    first = sweep("Synthetic-v0", vary=vary, out=tmp_path, **QUICK)
    assert len(first.points) == 4 and len(first.other_surveys) == 2
    for point in first.points:
        batch, length = point.overrides.values()
        assert {each.trained / each.updates for each in point.repeats} == {batch}
        assert point.episode_length == length
    assert first.recommendation is None
    assert "change the learning problem" in render(first, "answer")
    again = sweep(**load(tmp_path).config | {"repeats": 3}, out=tmp_path, resume=True)
    assert [p.repeats[:2] for p in again.points] == [p.repeats for p in first.points]
    assert {len(point.repeats) for point in again.points} == {3}
    assert [each.key for each in compare(first, again).points] == [p.key for p in first.points]


def test_a_variant_that_cannot_run_is_refused_before_anything_is_measured(tmp_path):
    with pytest.raises(BadInput, match=r"with vectorization=native: .* no native"):
        sweep("Synthetic-v0", vary="vectorization=sync,native", out=tmp_path, **QUICK)
    assert not any(tmp_path.iterdir())
    with pytest.raises(BadInput, match="train takes no --vary"):
        train("Synthetic-v0", vary="epochs=1,2")


def varied(name, rates):
    return fakes.sweep(*(fakes.point(2, r, overrides={name: v}) for v, r in rates.items()))


def test_only_a_setting_that_leaves_learning_alone_has_a_winner():
    quicker = varied("vectorization", {"sync": 100, "threads": 400})
    assert quicker.recommendation.overrides == {"vectorization": "threads"}
    assert "vectorization=sync gives 0.25× that" in render(quicker, "answer")
    lazier = varied("epochs", {1: 400, 4: 100})
    assert lazier.recommendation is None
    assert "With epochs=4, use 2 actors" in render(lazier, "answer")
    assert "true" not in [
        row["recommended"] for row in csv.DictReader(io.StringIO(render(lazier, "csv")))
    ]


def test_a_variant_is_text_in_every_output():
    text = fakes.HOSTILE.replace("\udcff", "")
    result = varied("env_kwargs.map", {f"a{text}": 100, f"b{text}": 200})
    slower = varied("env_kwargs.map", {f"a{text}": 50, "other": 200})
    page, markdown = render(result, "html"), render(compare(result, slower), "markdown")
    assert "<script" not in page and "env_kwargs.map=" in page
    with_markup = [line for line in markdown.splitlines() if "<script" in line]
    assert with_markup and all("`` " in line for line in with_markup)
    assert not set("\x1b\x9b\u202e") & set(page + markdown + render(result) + render(result, "csv"))
    rates = [s for s in series.of_points("s", result) if s.name == "sweep_samples_per_second"]
    assert len({each.labels["variant"] for each in rates}) == 2


def test_a_service_holds_every_variant_to_its_rules(tmp_path):
    (tmp_path / "net.py").write_text("class A: ...\nclass B: ...\n")
    allowed = AllowList(frozenset({"Synthetic-v0"}), tmp_path)
    admitted = allowed.admit(parsed("network=net.py:A,net.py:B"))
    again = Settings.parse(admitted.model_dump(mode="json", exclude_unset=True))
    assert [s.network for _, s in again.variants()] == [f"{tmp_path}/net.py:{n}" for n in "AB"]
    for vary in ("network=net.py:A,/else.py:B", "env_kwargs.file=1,x", "wrapper=null,os:system"):
        with pytest.raises(NotAllowed):
            allowed.admit(parsed(vary))
    with pytest.raises(BadInput, match="rows in a batch"):
        Limits(rows=1000).check(parsed("batch_size=512,4096"))
    with pytest.raises(BadInput, match="seconds of measuring"):
        Limits(run_seconds=100).check(parsed("epochs=1,2,3"))
