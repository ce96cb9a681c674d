"""Writes settings as a file that `train --config` and `sweep --config` take."""

from typing import Any

from rollbench.config.secret_settings import hidden_settings
from rollbench.config.settings import Settings
from rollbench.core.options import documents

_ALWAYS_WRITTEN = (
    *("env", "algo", "actors", "envs_per_actor", "vectorization", "step_ready", "rollout_length"),
    *("learner_threads", "device", "backend", "inference"),
)


def settings_of(settings: Settings) -> dict[str, Any]:
    """Return the settings that a config file needs in order to run the same configuration.

    These are the env, the algorithm, the settings that `tune` searches, and every other non-default
    setting except those for measuring and output. Secrets are hidden, so a run from the file asks
    for them again.
    """
    values, declared = settings.model_dump(mode="json"), Settings.declarations()
    kept = {name: values[name] for name in _ALWAYS_WRITTEN}
    kept |= {name: values[name][0] for name in kept if declared[name].axis}
    for _ in range(2):  # twice, since a setting kept in the first pass can change a default
        defaults = Settings.parse(kept).model_dump(mode="json")
        kept |= {
            name: value
            for name, value in values.items()
            if value != defaults[name] and declared[name].group not in ("measuring", "in and out")
        }
    return hidden_settings({name: value for name, value in kept.items() if value is not None})


def text(settings: dict[str, Any]) -> str:
    """Format settings as YAML, one on each line.

    Values are written as JSON, so that no version of YAML can mistake text for a number.
    """
    return "".join(f"{n}: {documents.dump(v)}\n" for n, v in settings.items())
