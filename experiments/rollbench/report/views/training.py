"""The view of a training run: its score, its speed and its learning curves."""

from dataclasses import asdict, fields
from statistics import fmean

from rollbench.analysis.summary import stale_warnings
from rollbench.core.metrics.diagnostics import BY_EPISODE, DiagnosticsReading
from rollbench.core.metrics.measurements import Evaluation, Training
from rollbench.core.process.pulse import NEGLIGIBLE
from rollbench.report.charts import Learning, learning_svg
from rollbench.report.view import (
    Page,
    Row,
    TextTable,
    View,
)
from rollbench.report.views.run import copies_table, ledger_table, run_view
from rollbench.results.figures import counted, figure
from rollbench.results.training import TrainResult


def answer(result: TrainResult) -> list[str]:
    """Return the closing sentences of a training run, which state its score and its speed."""
    lines = []
    run = result.training
    if result.status != "complete":
        outcome = {"running": "has not finished", "interrupted": "was interrupted"}
        lines.append(
            f"Training {outcome.get(result.status, 'failed')}, after {result.samples:,} samples."
        )
    elif run is None:
        lines.append(f"Trained on {result.samples:,} samples.")
    if evaluation := result.evaluation:
        lines.append(f"Mean return {_return(evaluation)}.{_target(result)}")
        lines += _about_the_score(evaluation)
        if evaluation.cut:
            lines.append(
                f"{evaluation.cut:,} of the episodes had not ended, and were cut off at "
                f"{result.config['eval_episode_steps']:,} steps (--eval-episode-steps), so the "
                "return depends on that limit."
            )
    elif curve := result.curve:
        lines.append(
            f"The saved policy has no score of its own. At {curve[-1].samples:,} samples the mean "
            f"return was {_return(curve[-1])}."
        )
    if run and evaluation:
        lines += _trend(result) * (run.reached_target is False)
        lines += _training_cost(run, result.stalled_seconds)
        lines += [f"A process was lost: {fault.summary}" for fault in run.faults]
    lines += [f"The run went back to its last checkpoint: {why}" for why in result.restarts]
    return lines


def _return(evaluation: Evaluation) -> str:
    places = evaluation.decimals
    return (
        f"{evaluation.mean_return:,.{places}f} ± {evaluation.std_return:,.{places}f} "
        f"over {counted(evaluation.episodes, 'episode')}"
    )


def _about_the_score(evaluation: Evaluation) -> list[str]:
    """Return sentences that explain how the score was obtained, where that is not obvious."""
    lines, places = [], evaluation.decimals
    if evaluation.drift:
        lines.append(
            "The env works through a list of problems, and these episodes have not covered it: the "
            f"means of their two halves differ by {evaluation.drift:,.{places}f}. For a score of "
            "the whole list, raise --eval-episodes."
        )
    if evaluation.opponent is not None:
        opponent = "random legal moves" if evaluation.opponent == "random" else evaluation.opponent
        lines.append(
            f"Against {opponent}, from every seat, it won {evaluation.wins:,}, drew "
            f"{evaluation.draws:,} and lost {evaluation.losses:,} of those games."
        )
    if evaluation.learner_return is not None:
        lines.append(
            "That is the game's own score, from info['episode']. The learner sees a return of "
            f"{evaluation.learner_return:,.{places}f} in each of its episodes."
        )
    if evaluation.acting == "sampled":
        lines.append(
            "The policy draws its actions at random, and so does the saved one. Always taking the "
            f"most likely action scored {evaluation.greedy_return:,.{places}f}."
        )
    elif evaluation.sampled_return is not None:
        lines.append(
            "The policy takes its most likely action, and so does the saved one. Drawing actions "
            f"at random, as in training, scored {evaluation.sampled_return:,.{places}f} over "
            f"{counted(evaluation.sampled_episodes, 'episode')}."
        )
    return lines


def _target(result: TrainResult) -> str:
    if result.training is None or result.training.reached_target is None:
        return ""
    wanted = result.config.get("target_return")
    target = f"The target of {wanted:,g}" if isinstance(wanted, int | float) else "The target"
    return f" {target} was {'reached' if result.training.reached_target else 'not reached'}."


def _trend(result: TrainResult) -> list[str]:
    """Say how the training episodes' return changed between the run's first and last quarters."""
    if result.evaluation and result.evaluation.opponent:  # Self-play returns show no progress.
        return []
    returns = [value for _, value in _diagnostics(result.diagnostics).get("episode return", [])]
    if not (part := len(returns) // 4):
        return []
    first, last = fmean(returns[:part]), fmean(returns[-part:])
    return [
        f"Training episodes returned {first:,.4g} in the run's first quarter, and {last:,.4g} in "
        "its last. report.html has the diagnostics."
    ]


def _training_cost(run: Training, stalled: float) -> list[str]:
    speed = f": {figure(run.samples_per_second)} samples/s" if run.seconds > 0 else ""
    waited = f"Learning waited {figure(run.evaluation_seconds)} s for evaluation."
    if stalled > NEGLIGIBLE * run.seconds:
        speed = f" (no measure of speed, as a process stalled for {figure(stalled)} s)"
    elif alone := run.samples_per_second_without_evaluation:
        speed += f" with evaluation, and {figure(alone)} without"
    surplus = (
        f"The saved policy is the one that was confirmed, from {run.samples:,} samples. What was "
        "learned meanwhile was undone."
    )
    trained = run.samples + run.surplus_samples
    return [
        f"Trained on {trained:,} samples in {figure(run.seconds)} s{speed}. {waited}",
        *[surplus] * bool(run.surplus_samples),
        f"{counted(run.updates, 'update')} on {run.device.name or run.device.device}, at a policy "
        f"lag of {run.policy_lag:.1f} and {figure(run.samples_per_insert)} samples per insert.",
        *stale_warnings(run.ledger),
        *_agents(run),
        *([f"The learner ran on the CPU: {why}."] if (why := run.device.cpu_reason) else []),
    ]


def _agents(run: Training) -> list[str]:
    if run.copies is None or (agents := run.copies.samples_per_step) <= 1:
        return []
    return [
        f"A sample is one agent's step, and a step had {agents:.3g} agents: "
        f"{figure(run.samples_per_second / agents)} env steps/s. The return is the agents' mean."
    ]


def _copies(result: TrainResult) -> TextTable:
    copies = result.training.copies if result.training else None
    return copies_table("", {"envs": copies} if copies else {})


def _rows(result: TrainResult) -> list[Row]:
    rows: list[Row] = [{"kind": "curve", **asdict(evaluation)} for evaluation in result.curve]
    if score := result.evaluation:
        rows.append({"kind": "final", **asdict(score)})
    return rows


def _ledger(result: TrainResult) -> TextTable:
    if (run := result.training) is None:
        return ledger_table("", {})
    name = f"after sample {run.resumed_at:,}" if run.resumed_at else "samples"
    return ledger_table("", {name: run.ledger})


def _diagnostics(readings: list[DiagnosticsReading]) -> dict[str, list[tuple[int, float]]]:
    """Return each diagnostic's points as (samples, value), with the episode statistics first."""
    lines: dict[str, list[tuple[int, float]]] = {name: [] for name in BY_EPISODE}
    for each in readings:
        for name, value in each.values.items():
            lines.setdefault(name, []).append((each.samples, value))
    return {name.replace("_", " "): line for name, line in lines.items() if len(line) > 1}


def _page(result: TrainResult) -> Page:
    line = Learning(result.curve, result.training.reached_target if result.training else None)
    series = {"evaluation": [line]} if line.curve else {}
    values: dict[str, object] = {
        "ledger": _ledger(result),
        "learning_chart": learning_svg(series, result),
        "diagnostics": _diagnostics(result.diagnostics),
        "sections": [],
    }
    return Page("training.html.jinja", values)


VIEW: View[TrainResult] = run_view(
    tables=lambda result: [_ledger(result), _copies(result)],
    answer=answer,
    failures=lambda result: [],
    page=_page,
    columns=("kind", *(each.name for each in fields(Evaluation))),
    rows=_rows,
)
