"""Writes settings as a file that `train --config` and `sweep --config` take."""

from typing import Any

from rollbench.config.secret_settings import hidden_settings
from rollbench.config.settings import Settings
from rollbench.core.options import documents

_ALWAYS = (
    *("env", "algo", "actors", "envs_per_actor", "vectorization", "step_ready", "rollout_length"),
    *("learner_threads", "device", "backend"),
)


def settings_of(settings: Settings) -> dict[str, Any]:
    """How it is run, and whatever else a default would not give, but for how it is measured.

    Its secrets are hidden, so a run from the file asks for them again.
    """
    values, declared = settings.model_dump(mode="json"), Settings.declarations()
    kept = {name: values[name] for name in _ALWAYS}
    kept |= {name: values[name][0] for name in kept if declared[name].axis}
    for _ in range(2):  # since some defaults depend on other settings
        usual = Settings.parse(kept).model_dump(mode="json")
        kept |= {
            name: value
            for name, value in values.items()
            if value != usual[name] and declared[name].group not in ("measuring", "in and out")
        }
    return hidden_settings({name: value for name, value in kept.items() if value is not None})


def text(settings: dict[str, Any]) -> str:
    """JSON values are YAML, and keep text apart from numbers under every version of it."""
    return "".join(f"{n}: {documents.dump(v)}\n" for n, v in settings.items())
