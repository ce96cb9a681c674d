"""Measures the time that training's diagnostics add to the learner's updates.

The cost is smaller than the machine's timing noise, so two runs cannot be compared. Instead, the
functions that compute and store the diagnostics are timed within one serial run of each matched
workload. Their share of the update time is the loss of throughput when the learner is the
bottleneck. Otherwise it overstates the loss.
"""

import pkgutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from benchmarks import workloads
from benchmarks.page import table
from rollbench import bench

_UPDATES = ["rollbench.learner.compute.pipeline.PipelinedLearner.launch"]
_SHARED = ["rollbench.runtime.budget.TrainingSchedule._read"]
_RUNS = {
    "PPO": (
        workloads.PPO_NATIVE | {"envs_per_actor": workloads.PPO_ENVS, "max_steps": 1_000_000},
        [
            "rollbench.learner.ppo.fast.step_diagnostics",
            "rollbench.learner.ppo.fast.record",
            "rollbench.core.models.distributions.Categorical.mean_entropy",
            "torch.Tensor.var",  # for the explained variance
        ],
    ),
    "SAC": (
        workloads.SAC | {"max_steps": 10_000},
        ["rollbench.learner.sac.update.SACUpdate._diagnose"],
    ),
    "DQN": (
        workloads.DQN | {"max_steps": 30_000},
        ["rollbench.learner.dqn.update.DQNUpdate._diagnose"],
    ),
}


def diagnostics() -> str:
    rows = []
    for name, (options, functions) in _RUNS.items():
        with _timing(_UPDATES) as updates, _timing(_SHARED + functions) as spent:
            bench.train(**options, backend="serial", actors=1, learner_threads=1, eval_episodes=1)
        share = sum(spent) / sum(updates)
        rows.append((name, f"{share:.1%}", "met" if share <= 0.02 else "**missed**"))
    return table(["workload", "diagnostics ÷ the learner's updates", "at most 2%"], rows)


@contextmanager
def _timing(functions: list[str]) -> Iterator[list[float]]:
    """Time every call to the named functions, and yield the list that collects the durations."""
    seconds: list[float] = []

    def timed(function):
        def call(*arguments, **options):
            began = time.perf_counter()
            result = function(*arguments, **options)
            seconds.append(time.perf_counter() - began)
            return result

        return call

    with ExitStack() as stack:
        for name in functions:
            stack.enter_context(patch(name, timed(pkgutil.resolve_name(name))))
        yield seconds
