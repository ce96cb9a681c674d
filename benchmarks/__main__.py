"""`python -m benchmarks [NAME…]` runs benchmarks and rewrites their tables in the docs."""

import click

from benchmarks import (
    ab,
    advice,
    budgets,
    chaos,
    coordinator,
    diagnostics,
    durations,
    endurance,
    forecasts,
    gate,
    gpu,
    gpu_inference,
    headline,
    history,
    inference,
    learner,
    learning,
    page,
    pipeline,
    plans,
    planted,
    published_curves,
    replay,
    scaling,
    shards,
    simulators,
    stopwatch,
    tensors,
    throughput,
    tuning,
    unchanged,
    uneven,
)
from rollbench.core.process.gpus import gpu_names

BENCHMARKS = {
    "ppo": throughput.ppo,
    "gymnax": throughput.gymnax,
    "pgx": tensors.collecting,
    "sac": throughput.sac,
    "dqn": throughput.dqn,
    "pixels": throughput.pixels,
    "rllib": throughput.rllib,
    "learner": learner.learner,
    "replay": replay.replay,
    "replay-process": replay.replay_process,
    "pipeline": pipeline.pipeline,
    "waiting": scaling.waiting,
    "shards": shards.load,
    "coordinator": coordinator.coordinator,
    "start-up": scaling.start_up,
    "shard-learning": learning.with_shards,
    "uneven": uneven.uneven,
    "learning": learning.learning,
    "inference": inference.inference,
    "inference-learning": learning.through_the_server,
    "tensor-learning": learning.tensor_simulators,
    "games": learning.games,
    "wall-time": learning.wall_time,
    "slow-wall-time": learning.slow_wall_time,
    "recurrent-learning": learning.memory,
    "recurrent": throughput.recurrent,
    "mujoco": learning.mujoco,
    "sweep-time": durations.sweep,
    "profile-time": durations.profile,
    "memory": endurance.memory,
    "chaos": chaos.chaos,
    "bottlenecks": planted.bottlenecks,
    "advice": advice.advice,
    "budgets": budgets.budgets,
    "published-curves": published_curves.published_curves,
    "headline": headline.headline,
    "forecast": forecasts.forecast,
    "tune": tuning.tune,
    "plan": plans.plan,
    "trace": plans.trace,
    "diagnostics": diagnostics.diagnostics,
    "measure": stopwatch.measure,
    "measure-accuracy": unchanged.measure_accuracy,
    "ab": ab.ab,
    "ab-env": ab.slower_env,
    "ab-planted": ab.planted,
    "ab-borderline": ab.borderline,
    "gate": gate.gate,
    "history": history.history,
    "simulators": simulators.simulators,
    "gpu": gpu.gpu,
    "gpu-inference": gpu_inference.gpu_inference,
    "gpu-tensors": tensors.gpu_tensors,
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@click.option("--write/--no-write", default=True, help="Update docs/performance.md.")
def main(names: tuple[str, ...], write: bool) -> None:
    """Run the named benchmarks, or all of them. The machine should otherwise be idle."""
    for name in names or [name for name in BENCHMARKS if "gpu" not in name or gpu_names()]:
        text = BENCHMARKS[name]()
        print(f"\n{name}\n\n{text}\n", flush=True)
        if write:
            page.write(name, text)


if __name__ == "__main__":
    main()
