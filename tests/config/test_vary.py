"""`sweep` and `measure` read the values of --vary by the same rules."""

import pytest

from rollbench.config.measure_settings import MeasureSettings
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput


def swept(text):
    settings = Settings.parse({"env": "E", "vary": f"env_kwargs.x={text}"})
    return [each.env_kwargs["x"] for _, each in settings.variants()]


def measured(text):
    settings = MeasureSettings.parse({"command": ["train", "{x}"], "vary": [f"x={text}"]})
    return [settings.words(each)[1] for each in settings.variants()]


@pytest.mark.parametrize("read", [swept, measured])
@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a, b", ["a", "b"]),
        ("[a, b]", ["a", "b"]),
        ("\"a,b\",'[8, 8]',c", ["a,b", "[8, 8]", "c"]),
        ("cuda:0,--fast,a b,a#b", ["cuda:0", "--fast", "a b", "a#b"]),
    ],
)
def test_both_commands_split_the_values_alike(read, text, values):
    assert read(text) == values


@pytest.mark.parametrize("read", [swept, measured])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs NAME=V1,V2"),
        ("1,024", "ambiguous"),
        ("red,#000", "in quotes"),
        (", ".join(map(str, range(257))), "257 combinations"),
    ],
    ids=lambda text: text[:16],
)
def test_both_commands_refuse_the_same_mistakes(read, text, message):
    with pytest.raises(BadInput, match=f"--vary.*{message}"):
        read(text)


def test_measure_passes_each_value_to_the_trainer_as_it_was_typed():
    assert measured("010,1e-3,yes,null") == ["010", "1e-3", "yes", "null"]
    with pytest.raises(BadInput, match="in single quotes"):
        measured("[8,8],[16]")


def test_one_bracketed_list_of_widths_is_refused_as_ambiguous():
    with pytest.raises(BadInput, match=r"ambiguous.*use --hidden 64,64"):
        Settings.parse({"env": "E", "vary": "hidden=[64,64]"})
