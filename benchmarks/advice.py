"""Tests a sweep's advice as a prediction, by running the command that it gives.

That command measures the recommended point with and without the change, in turns. A workload whose
sweep advises no setting counts as a miss.
"""

import shlex
from dataclasses import dataclass

from benchmarks.durations import timed
from benchmarks.page import show_details, table
from rollbench.analysis.recommendation import TOLERANCE, median
from rollbench.report.views.sweep_answer import recommended_point
from rollbench.results.sweep import SweepResult

_WAITING = "benchmarks/envs.py:Waiting --env-kwargs"
_NETWORK = "--learner-threads 1 --network benchmarks/"
# Each is a first attempt as a user might type it, and not one that was tuned.
SIMULATORS = {
    "HalfCheetah": "HalfCheetah-v5 --actors 1",
    "Humanoid, in one process": "Humanoid-v5 --actors 1 --backend serial",
    "MiniGrid": "minigrid:MiniGrid-DoorKey-8x8-v0 --wrapper minigrid.wrappers:ImgObsWrapper "
    "--actors 1 --envs-per-actor 2 --learner-threads 1",
    "MPE's simple_spread": "mpe2.simple_spread_v4:parallel_env --actors 1",
    "EnvPool's Acrobot": "envpool:Acrobot-v1 --actors 1,2 --envs-per-actor 4",
}
LARGE_NETWORKS = {
    "Pong, Nature CNN": "ALE/Pong-v5 --actors 1 --batch-size 128 --learner-threads 1",
    "Connect Four, tower": f"benchmarks/board.py:Board --actors 1 --batch-size 64 --epochs 2 "
    f"{_NETWORK}tower.py:tower",
    "waits, 1024×4": f"{_WAITING} '{{step: 10}}' --actors 1,2 --envs-per-actor 1 --batch-size 64 "
    f"--epochs 1 --inference actor {_NETWORK}large_networks.py:wide",
}
OTHERS = {
    "waits, in turn": f"{_WAITING} '{{step: 5}}' --actors 1,2 --batch-size 256",
    "pauses, in threads": f"{_WAITING} '{{step: 5, pause: 100, pause_every: 50, random_pauses: "
    "true}' --actors 1,2,4 --envs-per-actor 16 --batch-size 256 --vectorization threads",
    "CartPole, in threads": "CartPole-v1 --actors 1,2 --vectorization threads",
    "SAC on Pendulum": "Pendulum-v1 --algo sac --actors 1 --learner-threads 1",
}


@dataclass(frozen=True)
class Followed:
    advice: str
    stated: float | None = None
    measured: float | None = None

    @property
    def helped(self) -> bool:
        return (self.measured or 1) > 1 + TOLERANCE

    @property
    def held(self) -> bool:
        """Whether the measured factor is within a third of the stated one."""
        return bool(self.measured and abs(self.measured / self.stated - 1) <= 1 / 3)

    @property
    def increase_held(self) -> bool:
        """The same for the factor less one, which is the stricter test of a small gain."""
        return bool(self.measured and abs((self.measured - 1) / (self.stated - 1) - 1) <= 1 / 3)


def advice() -> str:
    workloads = SIMULATORS | LARGE_NETWORKS | OTHERS
    found = {name: follow(name, arguments) for name, arguments in workloads.items()}
    rows = [(name, each.advice, f"{each.measured or 0:.2f}") for name, each in found.items()]
    show_details(table(["workload", "advice", "measured"], rows))
    helped, held, increase_held = (
        sum(getattr(each, name) for each in found.values())
        for name in ("helped", "held", "increase_held")
    )
    return (
        f"The advice helps in {helped} of {len(found)}. Target 11: {_verdict(helped >= 11)}. The "
        f"factor gained is within a third of the stated one in {held}. Target 10: "
        f"{_verdict(held >= 10)}. The increase alone is within a third in {increase_held}."
    )


def follow(name: str, arguments: str) -> Followed:
    point = recommended_point(_swept(["sweep", *shlex.split(arguments), "--no-baseline"]))
    verdict = point.verdict
    found = Followed(verdict.advice)
    if verdict.changes:
        before, after = _swept(shlex.split(verdict.command)[1:]).points
        if not verdict.changes.items() <= after.changes().items():
            before, after = after, before
        found = Followed(verdict.advice, verdict.gain, median(after) / median(before))
    print(name, verdict.evidence, found, flush=True)
    return found


def _swept(arguments: list[str]) -> SweepResult:
    return SweepResult.model_validate(timed(*arguments, "--repeats=3")[1])


def _verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"
