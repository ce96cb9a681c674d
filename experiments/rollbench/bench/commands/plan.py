"""The `plan` command: works out from a stored result which machines to rent, and for how long."""

import os
from collections.abc import Sequence
from pathlib import Path

from rollbench.analysis.forecast.forecasting import ForecastModel
from rollbench.analysis.forecast.inputs import Declined, forecast_inputs, settings_at, swept
from rollbench.analysis.forecast.planning import Planner
from rollbench.analysis.forecast.trainer_plans import TrainerPlanner
from rollbench.analysis.recommendation import noise_warnings
from rollbench.bench.harness import paths
from rollbench.config import settings_file
from rollbench.config.machines import Machines
from rollbench.config.plan_settings import PlanGoal
from rollbench.core.errors import BadInput
from rollbench.report import cluster_file, slurm_script
from rollbench.report.rendering import render
from rollbench.report.views import trainer_plan
from rollbench.report.views.plan_answer import Answer
from rollbench.report.views.run import heading
from rollbench.results import store
from rollbench.results.measure import MeasureResult
from rollbench.results.plan import Plan
from rollbench.results.sweep import SweepResult

File = str | os.PathLike[str]

PLAN, PAGE, SETTINGS = "plan.json", "plan.html", "train.yaml"
CLUSTER, SLURM = "cluster.yaml", "train.sbatch"


def plan(
    result: SweepResult | File,
    *,
    samples: int | str,
    machines: File | Sequence[File] = (),
    deadline: float | str | None = None,
    max_cost: float | str | None = None,
    out: File | None = None,
) -> Plan:
    """Estimate the time and the cost of training on `samples` samples, and rank the options.

    The options are built from the machines that the `machines` files list. Without such files, the
    options are numbers of cores. `result` is the result of `sweep`, `tune` or `measure`, or its
    path. If `out` is given, plan.json and plan.html are written to that folder, and for `sweep` and
    `tune` also the best option's train.yaml, train.sbatch and cluster.yaml. Raises `BadInput` for
    invalid input.
    """
    goal = PlanGoal.parse({"samples": samples, "deadline": deadline, "max_cost": max_cost})
    files = [machines] if isinstance(machines, str | os.PathLike) else machines
    offered = Machines.read([Path(each) for each in files]) if files else None
    if max_cost is not None:
        if offered is None:
            raise BadInput("--max-cost needs prices: give --machines")
        try:
            offered.note_currency(max_cost)
        except BadInput as error:
            raise BadInput(f"--max-cost {error}") from None
    stored = store.load(result) if isinstance(result, str | os.PathLike) else result
    texts: dict[str, str] = {}
    try:
        if isinstance(stored, MeasureResult):
            found = _for_trainer(stored, offered, goal)
        else:
            found, texts = _for_rollbench(swept(stored, "a plan"), offered, goal, Path(out or ""))
    except Declined as reason:
        raise BadInput(f"no plan can be made from this result: {reason}") from None
    if out is not None:
        _write(Path(out), {PLAN: render(found, "json"), PAGE: render(found, "html")} | texts)
    return found


def _for_rollbench(
    result: SweepResult, offered: Machines | None, goal: PlanGoal, out: Path
) -> tuple[Plan, dict[str, str]]:
    """Return the plan for a sweep, and the texts of the files that run its best option."""
    model = ForecastModel(forecast_inputs(result))
    _check_machines(model, offered)
    planner = Planner(model, offered, goal)
    options = [planner.option(each) for each in planner.shown()]
    settings, best = paths.located(settings_at(result, model.largest)), options[0]
    changes: dict[str, object] = {"actors": best.actors, "learner_threads": best.learner_threads}
    changes |= {"max_steps": goal.samples} | ({"device": "auto"} if offered else {})
    threads = best.inference_threads if best.inference == "central" else None
    sizes = {"envs_per_actor": best.envs_per_actor, "replay_shards": best.replay_shards}
    settings = settings.overridden(
        {"inference": best.inference, "inference_threads": threads} | sizes
    )
    answer = Answer(planner, result, settings, options)
    found = Plan(
        title=heading(result, f"{goal.samples:,} samples of {{}}"),
        **goal.model_dump(),
        currency=offered.currency if offered else "",
        options=options,
        answer=answer.lines(),
        assumptions=list(answer.assumptions()),
        warnings=list(answer.warnings()),
        settings=settings_file.settings_of(settings) | changes,
    )
    chosen = planner.shown()[0]
    needs = planner.chooser.needs(chosen.fleet, chosen.job)
    node_bytes = best.memory_bytes + needs.learner * bool(best.workers)
    texts = {
        SETTINGS: settings_file.text(found.settings),
        SLURM: slurm_script.text(chosen, best, node_bytes, out.absolute() / SETTINGS),
    }
    if offered:
        texts[CLUSTER] = cluster_file.text(chosen)
    return found, texts


def _for_trainer(result: MeasureResult, offered: Machines | None, goal: PlanGoal) -> Plan:
    planner = TrainerPlanner(result, offered, goal)
    options, currency = planner.options(), offered.currency if offered else ""
    return Plan(
        title=heading(result, f"{goal.samples:,} steps of {{}}"),
        **goal.model_dump(),
        currency=currency,
        options=options,
        answer=trainer_plan.answer(planner, options[0], goal, currency),
        assumptions=trainer_plan.ASSUMPTIONS,
        warnings=noise_warnings([*planner.points]),
        settings={},
    )


def _check_machines(model: ForecastModel, offered: Machines | None) -> None:
    """Refuse a machine whose speed cannot be derived from a sweep that used a GPU."""
    if offered and model.largest.repeats[-1].device.device == "cuda":
        for kind in offered.learner:
            if not (kind.learner_speed or kind.has_gpu):
                raise BadInput(
                    f"the learner was measured on a GPU, so {kind.name!r} needs a learner_speed, "
                    "which `rollbench probe` measures, or `gpus: 1` if it has the same GPU"
                )
        # Without a GPU beside the learner, inference runs on the workers.
        all_gpus = all(kind.has_gpu for kind in offered.learner)
        for kind in offered.learner if all_gpus else offered.learner + offered.workers:
            probed = kind.inference_call_seconds is not None
            if model.inputs.sizing.inference != "actor" and not (probed or kind.has_gpu):
                raise BadInput(
                    f"inference was measured on a GPU, so {kind.name!r} needs "
                    "inference_call_seconds and inference_row_seconds, which `rollbench probe` "
                    "measures, or `gpus: 1` if it has the same GPU"
                )


def _write(folder: Path, texts: dict[str, str]) -> None:
    """Write the plan's files. Refuse to overwrite any, since the user may have edited them."""
    for name in (PLAN, PAGE, SETTINGS, CLUSTER, SLURM):
        if os.path.lexists(folder / name):
            raise BadInput(f"{folder / name} exists: choose another --out, or remove it")
    try:
        for name, text in texts.items():
            store.write_text(folder / name, text)
    except OSError as error:
        raise BadInput(f"cannot write to --out {folder}: {error.strerror}") from None
