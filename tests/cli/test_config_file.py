"""Config files and option values, as people really type and save them."""

import json

import pytest

from rollbench.cli.options import merged
from rollbench.config.micro_settings import MicroSettings
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput

CLEAN = "env: CartPole-v1\nalgo: ppo\nactors: [1, 2, 4]\nlearning_rate: 0.002\nmax_steps: 2000000\n"
AS_JSON = {"env": "CartPole-v1", "actors": [1, 2, 4], "learning_rate": 2e-3, "max_steps": 2e6}
BOMB = "a: &a [1,1,1,1,1,1,1,1,1]\n" + "".join(
    f"{b}: &{b} [{','.join(['*' + a] * 9)}]\n"
    for a, b in zip("abcdefghij", "bcdefghijk", strict=True)
)


@pytest.fixture
def read(tmp_path):
    def read(content, **flags):
        file = tmp_path / "c.yaml"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return Settings.parse(merged(file, flags))

    return read


def flags(**values):
    return Settings.parse({"env": "E", **values})


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace("0.002", "2e-3").replace("2000000", "2e6"),
        CLEAN.replace("2000000", "2_000_000").replace("[1, 2, 4]", "1, 2, 4"),
        CLEAN.replace("2000000", "2,000,000").replace("[1, 2, 4]", "(1, 2, 4,)"),
        CLEAN.replace("[1, 2, 4]", "!!python/tuple\n- 1\n- 2\n- 4"),
        CLEAN.replace("ppo", "PPO").replace("max_steps", "max-steps"),
        CLEAN + "env_kwargs:\nmeasuring:\nnetwork: None\n",
        CLEAN.replace("learning_rate", "learning:\n  learning_rate"),
        CLEAN.replace("learning_rate", "learning:\n\tlearning_rate"),
        CLEAN.replace("learning_rate", "learning:\n  learning_rate").replace(" ", "\xa0", 2),
        CLEAN.replace("learning_rate", "learning:\n\xa0\xa0learning_rate"),
        json.dumps(AS_JSON, indent=2).replace("{", '{\n  // "repeats": 9,'),
        json.dumps(AS_JSON, indent=2).replace(",\n", ", // it's so\n").replace("{", "/* a\nb */{"),
        "---\n\u200b" + CLEAN.replace("ppo", "ppo\u200b") + "\f\n---\n\x1a",
        CLEAN.replace("[1, 2, 4]", "[1, 2, &most 4]") + "epochs: *most",
        CLEAN.replace("\n", "\t\n"),
        CLEAN.replace(": ", ":\t").replace("\n", "\t# a comment\r\n\t\r\n\t# another\r\n"),
        json.dumps(AS_JSON, indent="\t") + "\n\t",
        json.dumps(AS_JSON, indent="\t").replace("\n}", ",\t# a comment\n}"),
    ],
    ids=ascii,
)
def test_a_file_as_people_save_it_gives_the_same_settings(content, read):
    assert read(content) == read(CLEAN) and read(CLEAN).max_steps == 2_000_000


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(("label", text) for text in ("2026-01-02", "1.10", "1234e56", "no", "None", "a\tb")),
        ("seed", "010"),
    ],
)
def test_a_value_in_the_file_means_what_it_means_as_a_flag(name, text, read):
    assert read(f"env: E\n{name}: {text}") == flags(**{name: text})


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        *(("010", 10), ("09", 9), ("-1_000", -1000), ("0x1F", 31), ("0o17", 15)),
        *((".5e3", 500.0), ("1e-3", 0.001), ("-.5", -0.5), ("5.", 5.0)),
        *(("1:30", "1:30"), ("2026-01-02", "2026-01-02"), ("1.2.3", "1.2.3"), ("n", "n")),
        *(("'010'", "010"), ('"no"', "no"), ("!!str 1", "1"), ("'None'", "None"), ("é", "é")),
        *(("yes", True), ("no", False), ("Off", False), ("True", True)),
        *(("null", None), ("None", None), ("[8,128]", [8, 128]), ("[1, 024]", [1, 24])),
        *(("{index}", "{index}"), ("{index+5000}", "{index+5000}"), ("'a{index}'", "a{index}")),
        *(("http://a//b", "http://a//b"), ("'a // b /* c'", "a // b /* c"), ("'5,'", "5,")),
        ("[&a [1], *a]", [[1], [1]]),
        ("{on: 1, index: 2}", {"on": 1, "index": 2}),
    ],
)
def test_an_argument_means_the_same_in_a_file_and_in_a_flag(text, meant, read):
    for settings in (
        read(f"env: E\nenv_kwargs:\n  a: {text}"),
        flags(env_kwargs=f"{{'a': {text}}}"),
    ):
        assert repr(settings.env_kwargs) == repr({"a": meant})


def test_json_means_what_it_means_to_any_json_parser(read):
    kwargs = {"a": "\U0001f600", "b": 1e-7, "c": [10**20, 1.0, None, True], "1": "010"}
    assert repr(flags(env_kwargs=json.dumps(kwargs)).env_kwargs) == repr(kwargs)
    assert repr(read(json.dumps({"env": "E", "env_kwargs": kwargs})).env_kwargs) == repr(kwargs)


def test_lists_whose_items_have_three_digits_are_still_lists():
    settings = flags(hidden="256,256", envs_per_actor="8,128", actors="[1,2,4]")
    assert (settings.hidden, settings.envs_per_actor) == ((256, 256), (8, 128))
    assert settings.actors == (1, 2, 4)


def test_a_default_follows_a_count_with_separators():
    assert flags(batch_size="1,000").minibatch_size == 500


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"envs_per_actor": "1,024"}, r"--envs-per-actor: .*write 1024, or \[1, 24\]"),
        ({"hidden": "512, 2,048"}, "2,048, which is ambiguous"),
        ({"max_steps": "100.000"}, "write 100 or 100000"),
        ({"env_kwargs": "{a:1}"}, "no value for 'a:1'.*space after the colon"),
        ({"env_kwargs": "{'size': 1,024}"}, "no value for '024'"),
        ({"env_kwargs": "{'a': [(1, 2), (3, 4)]}"}, "square brackets"),
        ({"env_kwargs": "{a: run_{index}}"}, "in quotes"),
        ({"env_kwargs": "{a: {0: 1}}"}, "must be text"),
        ({"env_kwargs": "a=1"}, "--env-kwargs: .*dictionary"),
    ],
    ids=str,
)
def test_an_ambiguous_flag_is_refused(values, message):
    with pytest.raises(BadInput, match=message):
        flags(**values)


def test_a_capacity_with_separators_is_refused():
    with pytest.raises(BadInput, match="write 1000000"):
        MicroSettings.parse({"capacities": "1,000,000"})


def test_flags_override_the_file(read):
    settings = read(CLEAN, actors="8", algo=None)
    assert (settings.actors, settings.learning_rate) == ((8,), 0.002)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "repeets: 3", "did you mean 'repeats'"),
        (CLEAN + "repeets:", "did you mean 'repeats'"),
        (CLEAN + "algo: sac", "algo twice"),
        ('{"env": "E", "env_kwargs": {"a": 1, "a": 2}}', "a twice"),
        (CLEAN + "env_kwargs: {a: -.inf}", "finite"),
        (CLEAN + "seconds: yes", "--seconds"),
        (CLEAN + "hidden: 1,024", "ambiguous"),
        (CLEAN + "label: é\nhidden: [1,024]", "ambiguous"),
        (CLEAN + "env_kwargs:\n  size: 1,500", "ambiguous"),
        (CLEAN + "env_kwargs:\n  folder: {index}/logs", "line 7: put text that holds"),
        (CLEAN + "env_kwargs:\n\tsize: 1\n  more: 2", "line 7 mixes tabs with spaces"),
        ((CLEAN + "# café").encode("cp1252"), "line 6: save it as UTF-8"),
        ("- a list", "name: value"),
        ("env: [", "valid YAML: line 2"),
        ("env_kwargs: {a: !!bool x}", "valid YAML"),
        ("env_kwargs: !!python/object/apply:os.getcwd []", "valid YAML"),
        ("env_kwargs: " + "[" * 5000, "nest"),
        ("env_kwargs: " + "[" * 21 + "]" * 21, "nested"),
        ('{"env_kwargs": ' + "[" * 700 + "]" * 700 + "}", "nested"),
        ("#" * 2**21, "too large"),
        (BOMB, "aliases"),
        ("env_kwargs: &a {a: *a}", "recursive"),
        ("a0: &0 []" + "".join(f"\na{n + 1}: &{n + 1} [*{n}]" for n in range(30)), "nested"),
        ("env: \u201cCartPole-v1\u201d", "curly quotes in line 1"),
        *(
            (f"{CLEAN}env_kwargs:\n  a: {text}", "write a number alone")
            for text in ("5,", "5# five", "5 // five", "\u22125", "1e\u22123")
        ),
    ],
    ids=lambda value: ascii(value[-20:]),
)
def test_a_bad_file_is_refused(content, message, read):
    with pytest.raises(BadInput, match=message):
        read(content)
