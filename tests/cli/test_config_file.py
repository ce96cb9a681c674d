"""Config files and option values, as people really type and save them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollbench.cli.options import merged
from rollbench.config.micro_settings import MicroSettings
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from rollbench.core.options import documents
from rollbench.core.options.declaration import parsed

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
        CLEAN.replace("0.002", "2e-3").replace("2000000", "2e6"),
        CLEAN.replace("2000000", "2_000_000").replace("[1, 2, 4]", "1, 2, 4"),
        CLEAN.replace("2000000", "2,000,000").replace("[1, 2, 4]", "(1, 2, 4,)"),
        CLEAN.replace("[1, 2, 4]", "!!python/tuple\n- 1\n- 2\n- 4"),
        CLEAN.replace("ppo", "PPO").replace("max_steps", "max-steps"),
        CLEAN + "env_kwargs:\nmeasuring:\nnetwork: None\n",
        CLEAN.replace("learning_rate", "learning:\n  learning_rate"),
        CLEAN.replace("algo", "common:\n  algo"),
        "---\n" + CLEAN + "...\n",
        CLEAN.replace("[1, 2, 4]", "[1, 2, &most 4]") + "epochs: *most",
        CLEAN.replace("\n", "\t\n"),
        CLEAN.replace(": ", ":\t").replace("\n", "\t# a comment\r\n\r\n"),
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
    kwargs = {
        "a": "\U0001f600 \\ud83d\\ude00 // \u200b",
        "b": 1e-7,
        "c": [10**20, 1.0, None, True],
        "1": "010",
    }
    assert repr(flags(env_kwargs=json.dumps(kwargs)).env_kwargs) == repr(kwargs)
    assert repr(read(json.dumps({"env": "E", "env_kwargs": kwargs})).env_kwargs) == repr(kwargs)


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@given(JSON_VALUES)
def test_any_json_value_is_read_back_unchanged(value):
    for text in (json.dumps({"a": value}, indent="\t"), documents.dump({"a": value})):
        assert repr(parsed(text)) == repr({"a": value})


@pytest.mark.parametrize(
    "lines",
    [
        "password: !77731",
        "password: !!int x77731",
        "password: @77731",
        "password:\n    '77731' x",
        "login: {password: abc,77731}",
        "credentials: {user: '77731' x}",
        "credentials: {user: 77731#x}",
    ],
)
def test_a_refusal_does_not_quote_a_secret(lines, read):
    with pytest.raises(BadInput) as refusal:
        read(f"env: E\nenv_kwargs:\n  {lines}")
    assert "77731" not in str(refusal.value)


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
        ({"env_kwargs": "{'size': 1,024}"}, "no value for the name in line 1, column 12"),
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
        (
            CLEAN + "env_kwargs:\n  folder: {index}/logs",
            "line 7, column 18: .*put text that holds it in quotes",
        ),
        (CLEAN + "env_kwargs:\n\tsize: 1\n  more: 2", "line 7: indent with spaces"),
        ((CLEAN + "# café").encode("cp1252"), "line 6: save it as UTF-8"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        (CLEAN.encode("utf-16-le"), "save it as UTF-8"),
        (CLEAN + "learning:\n\tgamma: 0.5", "line 7: indent with spaces"),
        (CLEAN + "learning:\n\xa0\xa0gamma: 0.5", r"U\+00A0 in line 7: delete it"),
        (CLEAN + "env_kwargs:\n  a:\xa01", r"U\+00A0 in line 7: delete it"),
        (CLEAN.replace("ppo", "ppo\u200b"), r"U\+200B in line 2: delete it"),
        ('{"label": "a\x85b"}', r"write \\u0085 inside double quotes"),
        (CLEAN + "---\n", "line 6.*delete this ---"),
        ('{"env_kwargs": {"a": 1, // one\n"b": 2}}', "// comment in line 1: delete"),
        ('{"env_kwargs": {"a": true // so\n}}', "// comment in line 1: delete"),
        ('/* a\nb */{"env": "E"}', r"/\* comment in line 1: delete"),
        ('{"env_kwargs": {"a": Infinity}}', "write a finite number"),
        (f"```yaml\n{CLEAN}```", "line 1.*Delete the lines with ```"),
        ("- a list", "name: value"),
        ("env: [", "valid YAML: line 2"),
        ("env_kwargs: {a: !!bool x}", "valid YAML"),
        ("env_kwargs: !!python/object/apply:os.getcwd []", "unknown YAML tag"),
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
