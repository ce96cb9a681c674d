"""best.yaml, which `train --config` and `sweep --config` take."""

import json
from typing import Any

from rollbench.bench.tuning.space import Candidate
from rollbench.config.settings import Settings


def settings_of(settings: Settings) -> dict[str, Any]:
    """The searched settings, and any other that a default would not give, but for a window's."""
    values, declared = settings.model_dump(mode="json"), Settings.declarations()
    kept = {name: values[name] for name in ("env", "algo", *Candidate._fields)}
    kept |= {name: values[name][0] for name in kept if declared[name].axis}
    for _ in range(2):  # since some defaults depend on other settings
        usual = Settings.parse(kept).model_dump(mode="json")
        kept |= {
            name: value
            for name, value in values.items()
            if value != usual[name] and declared[name].group != "measuring"
        }
    return {name: value for name, value in kept.items() if value is not None}


def text(settings: dict[str, Any]) -> str:
    """JSON values are YAML, and keep text apart from numbers under every version of it."""
    return "".join(f"{n}: {json.dumps(v, ensure_ascii=False)}\n" for n, v in settings.items())
