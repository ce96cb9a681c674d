"""The limits that `sweep` and `tune` take in addition to their settings."""

from typing import Annotated, Any, Self

from pydantic import Field

from rollbench.core.options.declaration import Count, Declaration, Options, Positive, option
from rollbench.core.options.units import InGibibytes, InSeconds

_LIMITS = Declaration("limits", "measuring")


class _Limits(Options):
    @classmethod
    def taken_from(cls, values: dict[str, Any]) -> Self:
        """Remove the limits from `values` and parse them, leaving a sweep's settings."""
        return cls.parse({name: values.pop(name) for name in cls.model_fields if name in values})


class SweepLimits(_Limits):
    budget: Annotated[float, Field(gt=0, le=86_400), InSeconds] | None = option(
        Declaration("measuring", "measuring"),
        None,
        "The seconds that the sweep may take, up to 86,400. It then chooses the windows and the "
        "repeats, and a smaller batch if you gave none and the usual one is too slow. Training to "
        "--target-return takes extra time.",
    )


class TuneSettings(_Limits):
    budget: Annotated[float, Field(gt=0, le=86_400), InSeconds] = option(
        _LIMITS,
        120.0,
        "The seconds that the whole search may take, up to 86,400. Training to --target-return "
        "takes extra time.",
    )
    max_actors: Count = option(
        _LIMITS,
        64,
        "The most actors that the search may try. The same limit applies to env subprocesses.",
    )
    max_envs: Count = option(
        _LIMITS,
        4096,
        "The most copies of the env that the search may run at once, over all actors.",
    )
    max_envs_per_process: Count | None = option(
        _LIMITS,
        None,
        "The most copies of the env that the search may put in one process. Give 1 for a "
        "simulator that keeps global state.",
    )
    max_memory: Annotated[Positive, InGibibytes] | None = option(
        _LIMITS,
        None,
        "The most memory, in GiB, that a configuration's processes may use together. The default "
        "is 80% of this machine's, and no limit on a cluster.",
    )
