"""How two runs differ in machine, threads, settings and code, and whether that matters."""

import json
import math
from functools import cache
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from rollbench.config.measure_settings import MeasureSettings
from rollbench.config.micro_settings import MicroSettings
from rollbench.config.settings import Settings
from rollbench.core.options.declaration import Options
from rollbench.results import store
from rollbench.results.figures import setting

_NAMES_ONLY = ("machine.hostname", "machine.commit", "machine.versions.rollbench")


class Difference(BaseModel):
    name: str  # a path into result.json, such as "machine.cpu"
    base: str
    new: str
    affects_speed: bool


def differences_between(base: store.Stored, new: store.Stored) -> list[Difference]:
    before, after = _facts(base), _facts(new)
    harmless = {*_NAMES_ONLY, *(f"config.{name}" for name in _harmless(new.kind))}
    # The memory that the kernel reports moves a little from boot to boot.
    if math.isclose(base.machine.memory_bytes, new.machine.memory_bytes, rel_tol=0.05):
        harmless.add("machine.memory_bytes")
    return _between(before, after, harmless) + code_differences(base.user_code, new.user_code)


def code_differences(base: dict[str, str] | None, new: dict[str, str] | None) -> list[Difference]:
    if base is None or new is None:
        return []
    before, after = ({f"user_code.{name}": v for name, v in each.items()} for each in (base, new))
    return _between(before, after, set())


def _between(before: dict[str, Any], after: dict[str, Any], harmless: set[str]) -> list[Difference]:
    return [
        Difference(
            name=name,
            base=setting(before.get(name)),
            new=setting(after.get(name)),
            affects_speed=name not in harmless,
        )
        for name in before | after
        if before.get(name) != after.get(name)
    ]


def speed_settings(kind: str, config: dict[str, Any]) -> dict[str, Any]:
    """Those that can change a rate."""
    settings = _defaults(kind) | config
    return {name: v for name, v in settings.items() if name not in _harmless(kind)}


@cache
def _harmless(kind: str) -> set[str]:
    """A sweep's axis only chooses what is measured: points are matched by their values on it."""
    declared = _model(kind).declarations().items()
    by_point = kind in ("sweep", "micro")
    return {n for n, each in declared if each.kind == "measuring" or (each.axis and by_point)}


@cache
def _defaults(kind: str) -> dict[str, Any]:
    """A setting that is newer than a result had its default."""
    fields = _model(kind).model_fields.items()
    return {n: to_jsonable_python(f.default) for n, f in fields if not f.is_required()}


def _model(kind: str) -> type[Options]:
    models: dict[str, type[Options]] = {"micro": MicroSettings, "measure": MeasureSettings}
    return models.get(kind, Settings)


def _facts(result: store.Stored) -> dict[str, Any]:
    # Through JSON, so that a tuple in memory equals the list that it was stored as.
    stored = json.loads(store.to_json(result.model_copy(update={"points": [], "baselines": []})))
    versions = stored["machine"].pop("versions")
    groups = {
        "machine": stored["machine"],
        "machine.versions": versions,
        "threads": stored["threads"],
        "config": _defaults(result.kind) | stored["config"],
    }
    return {f"{group}.{name}": v for group, facts in groups.items() for name, v in facts.items()}
