"""Converts between the gRPC API's protobuf messages and rollbench's settings and results."""

import json
from collections.abc import Mapping
from itertools import product
from typing import Any

from google.protobuf.descriptor import EnumDescriptor
from google.protobuf.unknown_fields import UnknownFieldSet

from rollbench.config.settings import Settings
from rollbench.config.tune_settings import TuneSettings
from rollbench.config.vary import ARGUMENTS
from rollbench.core.errors import BadInput
from rollbench.core.options.declaration import flag
from rollbench.core.user_code.loading import names_a_file
from rollbench.results.common import Configuration
from rollbench.results.sweep import Point, SweepResult
from rollbench.server.run_store import StoredRun
from rollbench.v1 import runs_pb2 as pb


def settings_from(message: pb.Settings) -> Settings:
    """Convert a protobuf `Settings` message to validated settings.

    Invalid values raise `BadInput` with the same message as on the command line.
    """
    if len(UnknownFieldSet(message)):
        raise BadInput(
            "the request has a setting that this service does not know: upgrade the service"
        )
    values: dict[str, Any] = {}
    for field, value in message.ListFields():
        if field.enum_type:
            values[field.name] = word(field.enum_type, value)
        else:
            values[field.name] = list(value) if field.is_repeated else value
    if "algo_file" in values:
        if "algo" in values:
            raise BadInput("give algo or algo_file, not both")
        values["algo"] = values.pop("algo_file")
    settings = Settings.parse(values)
    for (_, each), name in product(settings.variants(), ARGUMENTS):
        try:
            json.dumps(getattr(each, name), ensure_ascii=False, allow_nan=False).encode()
        # Python's JSON parser accepts these values, but the run store cannot store them.
        except ValueError:
            raise BadInput(
                f"{flag(name)} contains NaN, infinity or an unpaired Unicode surrogate, "
                "which the service cannot store"
            ) from None
    return settings


def tune_from(request: pb.SubmitRunRequest) -> TuneSettings | None:
    """Return the `tune` limits of a request, or None if the request is for a plain sweep."""
    if len(UnknownFieldSet(request.tune)):
        raise BadInput(
            "the request has a tune limit that this service does not know: upgrade the service"
        )
    given = {field.name: value for field, value in request.tune.ListFields()}
    return TuneSettings.parse(given) if request.HasField("tune") else None


def settings_message(values: Mapping[str, Any]) -> pb.Settings:
    """Convert validated settings, dumped as JSON types, to a protobuf `Settings` message."""
    message = pb.Settings()
    for name, value in values.items():
        try:
            if name == "algo" and names_a_file(value):
                name = "algo_file"
            elif enum := pb.Settings.DESCRIPTOR.fields_by_name[name].enum_type:
                value = constant(enum, value)
            elif isinstance(value, dict):
                value = json.dumps(value)
            message.MergeFrom(pb.Settings(**{name: value}))
        except (KeyError, ValueError) as error:
            raise BadInput(f"{flag(name)} cannot be sent to a service: {error}") from None
    return message


def run_message(run: StoredRun, summary: SweepResult | None = None) -> pb.Run:
    message = pb.Run(
        id=run.id,
        state=constant(pb.RunState.DESCRIPTOR, run.state),
        settings=settings_message(run.settings),
        request_id=run.request_id,
        starts=run.starts,
        cancel_requested=run.cancel_requested,
        error=run.error,
        bad_input=run.bad_input,
        tune=None if run.tune is None else pb.TuneSettings(**run.tune),
    )
    for name in ("submit_time", "start_time", "end_time"):
        if moment := getattr(run, name):
            getattr(message, name).FromDatetime(moment)
    if summary:
        message.points.extend(map(_point_message, summary.points))
        message.baselines.extend(map(_point_message, summary.baselines))
        message.finalists.extend(map(_point_message, getattr(summary, "finalists", ())))
        if best := summary.recommendation:
            message.recommendation.CopyFrom(pb.Recommendation(**_identity(best)))
    return message


def word(enum: EnumDescriptor, number: int) -> str:
    """Return the short name of a protobuf enum value: RUN_STATE_QUEUED gives "queued".

    An unknown number, as from a newer API, is returned as its digits.
    """
    value = enum.values_by_number.get(number)
    return value.name.removeprefix(_prefix(enum)).lower() if value else str(number)


def constant(enum: EnumDescriptor, text: str | None) -> Any:
    """Return the protobuf enum number for a short name: "queued" gives RUN_STATE_QUEUED.

    None gives the enum's UNSPECIFIED value.
    """
    return enum.values_by_name[_prefix(enum) + text.upper()].number if text else 0


def _prefix(enum: EnumDescriptor) -> str:
    return str(enum.values_by_number[0].name).removesuffix("UNSPECIFIED")


def _identity(point: Configuration) -> dict[str, Any]:
    return point.identity() | {"overrides": {n: json.dumps(v) for n, v in point.overrides.items()}}


def _point_message(point: Point) -> pb.Point:
    rate = point.samples_per_second
    return pb.Point(
        **_identity(point),
        status=constant(pb.PointStatus.DESCRIPTOR, point.status),
        error=point.error or "",
        samples_per_second=(
            pb.Estimate(median=rate.median, low=rate.low, high=rate.high, repeats=len(rate.values))
            if rate
            else None
        ),
        efficiency=point.efficiency,
        bottleneck=constant(pb.Bottleneck.DESCRIPTOR, point.bottleneck),
        oversubscribed=point.oversubscribed,
    )
