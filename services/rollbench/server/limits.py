"""Limits the size and duration of the runs that a client may submit to the service."""

from dataclasses import dataclass

from pydantic import JsonValue

from rollbench.config.settings import Settings
from rollbench.config.tune_settings import TuneSettings
from rollbench.core.errors import BadInput
from rollbench.core.user_code.loading import names_a_file

LARGEST_REQUEST = 64 * 1024
MOST_WATCHES = 128
MOST_FETCHES = 32
LONGEST_TEXT = 200  # The most characters in a label or a request id.

_OVERRUN = 1.15  # The factor by which `tune` may exceed its time budget.
# The longest rollout, in steps, that `tune` is assumed to try. It is twice the default for a run
# with many envs.
_SEARCHED_ROLLOUT = 32
_MOST_POINTS = 128
_MOST_WRAPPERS = 16
_MOST_LAYERS = 8
_WIDEST_LAYER = 4096
# The most levels of nesting in an argument. The run store could write a far deeper value, but could
# not read it back.
_DEEPEST_ARGUMENT = 16


@dataclass(frozen=True)
class Limits:
    queue: int = 16
    actors: int = 64
    envs: int = 4096
    rows: int = 1_000_000
    run_seconds: float = 3600.0

    def check(self, settings: Settings) -> None:
        """Raise `BadInput` if the settings exceed any limit, with a line for each such limit."""
        variants = [each for _, each in settings.variants()]
        problems = [problem for each in variants for problem in self._problems(each, variants)]
        if problems:
            raise BadInput("\n".join(dict.fromkeys(problems)))

    def capped(self, tune: TuneSettings) -> TuneSettings:
        """Return the limits of a `tune` search, lowered to the service's own limits.

        Raises `BadInput` if the search's time budget could exceed the service's limit for a run.
        """
        if tune.budget * _OVERRUN > self.run_seconds:
            raise BadInput(
                f"a tune --budget of {tune.budget:,g} s may overrun this service's limit of "
                f"{self.run_seconds:,g} s for a run (serve --max-run-seconds). Lower --budget."
            )
        most = {
            "max_actors": min(tune.max_actors, self.actors),
            "max_envs": max(1, min(tune.max_envs, self.envs, self.rows // _SEARCHED_ROLLOUT)),
        }
        return tune.model_copy(update=most)

    def _problems(self, s: Settings, variants: list[Settings]) -> list[str]:
        actors, envs = max(s.actors), max(s.actors) * max(s.envs_per_actor)
        points = len(s.actors) * len(s.envs_per_actor) * len(variants)
        seconds = sum(
            (len(v.actors) + (v.baseline and v.backend == "ray"))
            * len(v.envs_per_actor)
            * v.seconds
            for v in variants
        )
        subprocesses = envs if s.vectorization == "async" else 0
        rollouts = envs * (s.rollout_length or 0)
        # A client's own algorithm is not imported here, so assume that it uses every option.
        capacity = getattr(s if names_a_file(s.algo) else s.algorithm_options, "replay_capacity", 0)
        nesting = max(_depth(s.env_kwargs), _depth(s.algo_kwargs)) - 1
        asked: list[tuple[str, float, float, str]] = [
            ("actors", actors, self.actors, "--max-actors"),
            ("env subprocesses", subprocesses, self.actors, "--max-actors"),
            ("envs in all", envs, self.envs, "--max-envs"),
            ("rows in a batch", s.batch_size, self.rows, "--max-rows"),
            ("rows in a round of rollouts", rollouts, self.rows, "--max-rows"),
            ("rows in the replay", capacity, self.rows, "--max-rows"),
            ("seconds of measuring", seconds * s.repeats, self.run_seconds, "--max-run-seconds"),
            ("points", points, _MOST_POINTS, ""),
            ("forecasts", len(s.forecast), _MOST_POINTS, ""),
            ("wrappers", len(s.wrapper), _MOST_WRAPPERS, ""),
            ("hidden layers", len(s.hidden), _MOST_LAYERS, ""),
            ("units in a layer", max(s.hidden), _WIDEST_LAYER, ""),
            ("levels of nesting in an argument", nesting, _DEEPEST_ARGUMENT, ""),
            ("characters in the label", len(s.label), LONGEST_TEXT, ""),
        ]
        return [
            f"{amount:,.12g} {what} is over this service's limit of {limit:,.12g}"
            + (f" (serve {option})" if option else "")
            for what, amount, limit, option in asked
            if amount > limit
        ]


def _depth(value: JsonValue) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0
