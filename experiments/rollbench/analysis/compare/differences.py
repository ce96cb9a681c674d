"""Lists the differences between two runs' machines, thread counts, settings and user code."""

import json
import math
import posixpath
from functools import cache
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from rollbench.algorithms.registry import ALGORITHMS
from rollbench.config.measure_settings import MeasureSettings
from rollbench.config.micro_settings import MicroSettings
from rollbench.config.settings import Settings
from rollbench.core.options.declaration import Options
from rollbench.results import store
from rollbench.results.figures import setting

_IDENTIFIERS = ("machine.hostname", "machine.commit", "machine.versions.rollbench")


class Difference(BaseModel):
    """One fact about the setup that differs between two runs, with its value in each."""

    name: str  # A path into result.json, such as "machine.cpu".
    base: str
    new: str
    affects_speed: bool


def differences_between(base: store.Stored, new: store.Stored) -> list[Difference]:
    before, after = _facts(base), _facts(new)
    harmless = {*_IDENTIFIERS, *(f"config.{name}" for name in _harmless_settings(new.kind))}
    # The memory that the kernel reports moves a little from boot to boot.
    if math.isclose(base.machine.memory_bytes, new.machine.memory_bytes, rel_tol=0.05):
        harmless.add("machine.memory_bytes")
    return _between(before, after, harmless) + code_differences(base.user_code, new.user_code)


def code_differences(base: dict[str, str] | None, new: dict[str, str] | None) -> list[Difference]:
    """List the user's source files that differ, or nothing if a run did not record them."""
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
    """Return the settings of a run that can affect its throughput, with defaults filled in."""
    settings = _defaults(kind) | _with_plain_paths(config)
    return {name: v for name, v in settings.items() if name not in _harmless_settings(kind)}


def changed_settings(kind: str, config: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of a run that do not have their default values."""
    usual = _defaults(kind)
    if _settings_class(kind) is Settings:
        algo = config["algo"] if config.get("algo") in ALGORITHMS else "ppo"
        usual = Settings.parse({"env": "-", "algo": algo}).model_dump(mode="json")
        del usual["algo"]
    return {name: v for name, v in to_jsonable_python(config).items() if v != usual.get(name)}


def plain_path(spec: str) -> str:
    """Return file.py:Name with its path in the shortest form, so that ./env.py equals env.py."""
    file, colon, name = spec.partition(".py:")
    return posixpath.normpath(file) + colon + name if colon and "(" not in file else spec


def _with_plain_paths(config: dict[str, Any]) -> dict[str, Any]:
    named = [name for name in ("env", "algo", "network") if isinstance(config.get(name), str)]
    plain: dict[str, Any] = {name: plain_path(config[name]) for name in named}
    if wrappers := config.get("wrapper"):
        plain["wrapper"] = list(map(plain_path, wrappers))
    return config | plain


@cache
def _harmless_settings(kind: str) -> set[str]:
    """Return the names of the settings that cannot affect the throughput of a matched point.

    These are the settings that only control the measurement, and a sweep's axes, such as `actors`.
    An axis is harmless because only points with equal values on it are compared.
    """
    declared = _settings_class(kind).declarations().items()
    by_point = kind in ("sweep", "micro")
    return {n for n, each in declared if each.kind == "measuring" or (each.axis and by_point)}


@cache
def _defaults(kind: str) -> dict[str, Any]:
    """Return the value that each setting had in an older result that lacks it."""
    fields = _settings_class(kind).model_fields.items()
    defaults = {n: to_jsonable_python(f.default) for n, f in fields if not f.is_required()}
    return defaults | ({"inference": "actor"} if "inference" in defaults else {})


def _settings_class(kind: str) -> type[Options]:
    models: dict[str, type[Options]] = {"micro": MicroSettings, "measure": MeasureSettings}
    return models.get(kind, Settings)


def _facts(result: store.Stored) -> dict[str, Any]:
    """Flatten a run's machine, thread counts and settings into names such as "machine.cpu"."""
    # Converting through JSON makes a tuple in memory equal to the list that it was stored as.
    stored = json.loads(store.to_json(result.model_copy(update={"points": [], "baselines": []})))
    versions = stored["machine"].pop("versions")
    groups = {
        "machine": stored["machine"],
        "machine.versions": versions,
        "threads": stored["threads"],
        "config": _defaults(result.kind) | _with_plain_paths(stored["config"]),
    }
    return {f"{group}.{name}": v for group, facts in groups.items() for name, v in facts.items()}
