"""Explains the failure of an env that uses a name which NumPy 2 removed, such as `np.float_`."""

import traceback

import numpy as np

_REPLACEMENTS = {
    "bool8": "bool_",
    "complex_": "complex128",
    "float": "float64",
    "float_": "float64",
    "Inf": "inf",
    "int": "int_",
    "NaN": "nan",
    "product": "prod",
}


def explain_removed_name(error: BaseException) -> None:
    """Add advice to the error's traceback if the error was caused by a name that NumPy removed."""
    if (name := _missing_name(error)) in _REPLACEMENTS:
        old, new = f"numpy.{name}", f"numpy.{_REPLACEMENTS[name]}"
        error.add_note(
            f"This env was written for an older NumPy: {old} does not exist in NumPy "
            f"{np.__version__}. Replace it with {new} in the code shown above. If that code is not "
            "yours, make the env in a function in a file of your own, pass FILE.py:FUNCTION as the "
            f"env, and begin the file with: import numpy; {old} = {new}"
        )


def _missing_name(error: BaseException) -> str:
    """Return the name that NumPy's module-level `__getattr__` rejected, or "" for other errors.

    The name is read from the traceback, because NumPy sets `error.name` to None.
    """
    frame = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][-1]
    if frame.f_globals is not vars(np) or frame.f_code.co_name != "__getattr__":
        return ""
    return str(frame.f_locals[frame.f_code.co_varnames[0]])
