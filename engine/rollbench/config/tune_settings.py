"""What `tune` takes besides a sweep's settings."""

from typing import Annotated, Any, Self

from pydantic import Field

from rollbench.core.options.declaration import Count, Declaration, Options, Positive, option

_LIMITS = Declaration("limits", "measuring")


class TuneSettings(Options):
    budget: Annotated[float, Field(gt=0, le=86_400)] = option(
        _LIMITS, 120.0, "Seconds for the whole command. Training to --target-return comes on top."
    )
    max_actors: Count = option(_LIMITS, 64, "The most actors, and the most env subprocesses.")
    max_envs: Count = option(_LIMITS, 4096, "The most copies of the env at once.")
    max_envs_per_process: Count | None = option(
        _LIMITS, None, "The most copies of the env in one process."
    )
    max_memory: Positive | None = option(
        _LIMITS, None, "GiB for all the run's processes. By default, 80% of this machine's."
    )

    @classmethod
    def taken_from(cls, values: dict[str, Any]) -> Self:
        """Removes them from `values`, which leaves a sweep's settings."""
        return cls.parse({name: values.pop(name) for name in cls.model_fields if name in values})
