"""The `measure` command: runs a third-party trainer once per repeat, and counts its env steps."""

import logging
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rollbench.analysis import trainer_verdicts
from rollbench.bench import machine
from rollbench.bench.commands.measure.watch import Watch
from rollbench.bench.harness.recording import Folder, Recording
from rollbench.bench.harness.schedule import Schedule
from rollbench.bench.live import Observer
from rollbench.config.measure_settings import MeasureSettings
from rollbench.core.errors import BadInput, RunFailed
from rollbench.core.linux import require_linux
from rollbench.results.figures import configuration, figure
from rollbench.results.measure import MeasuredPoint, MeasureResult

log = logging.getLogger("rollbench")

_NO_ENV = "no env"


def measure(command: Sequence[str], *, out: Folder = None, **settings: Any) -> MeasureResult:
    """Run a trainer's command line, and measure how many env steps per second it takes.

    The command may contain placeholders such as {actors}, and is measured for each of their values.
    `settings` are the command line's options, with underscores for hyphens. A point whose command
    fails is marked as failed. Raises `BadInput` for invalid settings.
    """
    if isinstance(command, str):
        raise BadInput(
            'pass the command as a list of arguments, such as ["python", "train.py"], because it '
            "is run without a shell"
        )
    return run_measure(MeasureSettings.parse({"command": command, **settings}), out, None)


def run_measure(settings: MeasureSettings, out: Folder, observer: Observer | None) -> MeasureResult:
    require_linux("measure")
    recording = Recording(out)
    here = machine.describe()
    result = MeasureResult(
        started_at=datetime.now(UTC),
        config=settings.model_dump(mode="json") | {"algo": settings.trainer, "env": _NO_ENV},
        # The command may use another Python, so this one's package versions are left out.
        machine=here.model_copy(update={"versions": {"rollbench": here.versions["rollbench"]}}),
        threads={},
        points=[
            MeasuredPoint(actors=n, overrides=each, command=settings.words(each | {"actors": n}))
            for each in settings.variants()
            for n in sorted(settings.actors)
        ],
    )
    with recording.keeping(result):
        # The schedule holds indices, because a point that fails is replaced in the list.
        for _, index in Schedule(range(len(result.points))).turns(settings.repeats):
            if (point := result.points[index]).status != "failed":
                _repeat(settings, result, point)
                trainer_verdicts.conclude(result)
                recording.save(result)
                if observer:
                    observer.saved(result)
    return result


def _repeat(settings: MeasureSettings, result: MeasureResult, point: MeasuredPoint) -> None:
    """Run the point's command once and add the run to the point, or mark the point as failed."""
    name = f"[{len(point.runs) + 1}/{settings.repeats}] {configuration(point)}"
    with tempfile.TemporaryDirectory(prefix="rollbench-", ignore_cleanup_errors=True) as folder:
        watch = Watch(settings, name, Path(folder).resolve(), bool(result.machine.gpus))
        try:
            run = watch.run(point.command)
        except RunFailed as error:
            log.info("%s: failed: %s", name, error.summary)
            kept = {each: getattr(point, each) for each in (*point.identity(), "command", "runs")}
            failed = MeasuredPoint(status="failed", error=str(error), **kept)
            failed.envs_seen = watch.envs_seen(None)
            result.points[result.points.index(point)] = failed
        else:
            point.envs_seen = run.envs_seen
            trainer_verdicts.add_run(point, run, result.machine.usable_cores)
            log.info("%s: %s env steps/s", name, figure(run.steps / run.seconds))
    result.config["env"] = _env_names(result)


def _env_names(result: MeasureResult) -> str:
    """Return the names of up to three envs that the trainer trained on, for the report's title.

    A vector env that runs its copies in subprocesses is named after those copies.
    """
    seen = [each for point in result.points for each in point.envs_seen]
    behind = [each for each in seen if each.role == "behind another env"]
    training = [each for each in seen if each.role == "training"]
    named = [each for each in training if each.name != each.env_class] or behind or training
    return ", ".join(sorted({each.name for each in named})[:3]) or _NO_ENV
