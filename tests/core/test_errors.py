"""The fields of rollbench's errors, which callers use instead of the text of the message."""

import pickle

import pytest

from rollbench.core.errors import BadInput, Crashed, Misfit, reporting_crashes
from rollbench.core.secrets import messages
from rollbench.runtime.stalls import RoleLost, Stalled


def crash(cause):
    with pytest.raises(Crashed) as caught, reporting_crashes("actor 0"):
        raise cause
    return caught.value


def test_a_crash_has_a_summary_a_traceback_and_a_reason():
    error = crash(ValueError("no licence"))
    assert (error.summary, error.reason) == ("actor 0 failed:", "ValueError: no licence")
    assert error.details.startswith("Traceback") and "raise cause" in error.details
    assert str(error) == f"actor 0 failed:\n{error.details}"


def test_an_error_of_one_line_is_its_own_reason_even_with_a_prefix():
    error = Misfit("the reward is NaN")
    error.add_prefix("for the agent red, ")
    assert str(error) == error.summary == error.reason == "for the agent red, the reward is NaN"
    assert error.details == ""


def test_the_fields_survive_pickling():
    for error in (crash(FileNotFoundError("map")), Stalled("a\nb"), RoleLost("a\nb")):
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


def test_no_field_holds_a_secret(monkeypatch):
    monkeypatch.setattr(messages, "_remembered", {"swordfish"})
    error = BadInput("swordfish was refused", "by the server:\nswordfish")
    assert (error.summary, error.reason) == ("*** was refused", "***")
    assert b"swordfish" not in pickle.dumps(error)


def test_a_secret_that_only_the_receiver_knows_is_hidden_on_arrival(monkeypatch):
    sent = pickle.dumps(crash(ValueError("swordfish was refused")))
    monkeypatch.setattr(messages, "_remembered", {"swordfish"})
    received = pickle.loads(sent)
    assert received.reason == "ValueError: *** was refused"
    assert "swordfish" not in f"{received} {vars(received)}"


def caused_by(cause):
    error = RuntimeError("the level did not load")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("cause", "missing"),
    [
        (FileNotFoundError("map.txt"), True),
        (caused_by(FileNotFoundError("map.txt")), True),
        (ValueError("Error opening file 'arm.xml': No such file or directory"), True),
        (caused_by(PermissionError("map.txt")), False),
    ],
)
def test_a_missing_file_is_known_after_pickling_and_rewording(cause, missing):
    try:
        raise pickle.loads(pickle.dumps(crash(cause)))
    except Crashed as error:
        reworded = BadInput(f"cannot create the env: {error}")
    assert reworded.missing_file == missing
