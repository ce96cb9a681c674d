"""The options of a forecast, which `sweep` takes before measuring and `report` takes afterwards."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from rollbench.config.plan_settings import CoreCount, Speed
from rollbench.core.options.declaration import Counts, Declaration, Options, listed, option

_FORECAST = Declaration("measuring", "measuring", may_change="always")
_CORES = (
    "The total CPU cores of the cluster that --forecast assumes. The default is the cores that "
    "the sweep ran on."
)
_MAX_ACTOR_COUNTS = 64


class _ForecastOptions(Options):
    forecast: Counts = option(
        _FORECAST,
        (),
        "Predict samples per second at these actor counts without running them, such as 16,64.",
    )
    forecast_learner_speedup: Speed = option(
        _FORECAST,
        1.0,
        "Make --forecast assume a learner that is this many times as fast as the measured one, "
        "from 0.001 to 10,000.",
    )


class SweepForecast(_ForecastOptions):
    """The forecast that a sweep stores in its result, which is for one size of cluster."""

    forecast_cores: CoreCount | None = option(_FORECAST, None, _CORES)


class ReportForecast(_ForecastOptions):
    """The options of a forecast from a stored sweep, which may list several cluster sizes."""

    forecast_cores: Annotated[
        tuple[CoreCount, ...], Field(max_length=16), BeforeValidator(listed)
    ] = option(_FORECAST, (), f"{_CORES} List up to 16 counts to get a forecast for each.")

    @model_validator(mode="after")
    def _check_actors(self) -> Self:
        if self.model_fields_set and not self.forecast:
            raise ValueError("a forecast needs the actor counts too, as in --forecast 16,64")
        if len(self.forecast) > _MAX_ACTOR_COUNTS:
            raise ValueError(f"--forecast takes at most {_MAX_ACTOR_COUNTS} actor counts")
        return self
