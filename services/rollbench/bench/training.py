"""One configuration, trained to a step budget or a target return."""

from typing import Any

from rollbench.bench.experiment import Experiment, Folder
from rollbench.bench.narration import FaultNarrator, TrainingNarrator
from rollbench.bench.result import TrainResult
from rollbench.core.errors import BadInput
from rollbench.core.settings import Settings, flag

DEFAULT_ACTORS = 2


def train(
    env: str,
    *,
    out: Folder = None,
    resume: bool = False,
    address: str | None = None,
    **settings: Any,
) -> TrainResult:
    """Train until `max_steps` samples are used, or an evaluation confirms `target_return`.

    `settings` are the command line's options, with underscores. With `out`, result.json and
    report.html are written to that folder. Raises `BadInput` or `RunFailed`.
    """
    if settings.get("actors") is None:
        settings["actors"] = DEFAULT_ACTORS
    parsed = Settings.parse({"env": env, **settings, "baseline": False})
    for name in ("actors", "envs_per_actor"):
        if len(getattr(parsed, name)) > 1:
            raise BadInput(f"train takes one value for {flag(name)}; use sweep for several")
    experiment = Experiment(parsed, out, address=address, resume=resume)
    result = TrainResult(**experiment.header())
    with experiment.running(result) as runtimes:
        narrator = TrainingNarrator("Training")
        training = runtimes.main.run(experiment.jobs[0], experiment.training_task(), narrator)
        FaultNarrator()(training.faults)
        result.training = training
        result.samples, result.evaluation = training.samples, training.evaluation
    return result
