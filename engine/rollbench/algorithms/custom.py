"""Loads a user's own algorithm, which reuses a built-in algorithm's policy and replay table."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from rollbench.algorithms.algorithm import Algorithm
from rollbench.algorithms.registry import ALGORITHMS
from rollbench.core.errors import BadInput, users_traceback
from rollbench.core.user_code.loading import UserCode
from rollbench.learner.interface import Learner


def custom(code: UserCode, kwargs: Mapping[str, Any]) -> Algorithm:
    """Import and check the user's algorithm class, and return its description for the engine.

    Importing the user's file also imports torch, so the actors and the replay never call this.
    """
    try:
        target = code.load()
    except BadInput:
        raise
    except (Exception, SystemExit) as error:
        raise BadInput(f"--algo {code} cannot be imported:\n{users_traceback(error)}") from None
    acts_like = getattr(target, "acts_like", None)
    if acts_like not in list(ALGORITHMS) or not callable(getattr(target, "update", None)):
        raise BadInput(
            f"--algo {code} must be a class with an update(batch) method, and an attribute "
            f"acts_like that is one of {', '.join(map(repr, ALGORITHMS))}. See examples/a2c.py."
        )
    try:
        inspect.signature(target).bind("policy", "options", **kwargs)
    except TypeError as error:
        raise BadInput(
            f"--algo {code} cannot be constructed: {error}. rollbench calls "
            f"{code.name}(policy, options, **kwargs), with the kwargs from --algo-kwargs."
        ) from None
    like = ALGORITHMS[acts_like]
    return replace(
        like, name=code.name, options=like.acting_options, learner=partial(_learner, code, kwargs)
    )


def _learner(code: UserCode, kwargs: Mapping[str, Any], *arguments: Any) -> Learner:
    from rollbench.learner.custom.learner import CustomLearner

    return CustomLearner(partial(code.load(), **kwargs), *arguments)
