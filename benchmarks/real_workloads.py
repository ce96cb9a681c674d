"""Varied workloads on which the accuracy of measured rates and of forecasts is checked."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benchmarks.envs import long_run_ms
from benchmarks.workloads import Options

_ENVS = Path(__file__).with_name("envs.py")
_WAITS = ("step", "last_step", "reset", "pause", "held")
_SLOWER = 4


@dataclass(frozen=True)
class Workload:
    env: str  # The name of a class in envs.py, or a Gymnasium id.
    kwargs: dict[str, Any] = field(default_factory=dict)
    options: Options = field(default_factory=dict)
    # The mode and the milliseconds to pass to simulator_server.py.
    server: tuple[str, float] | None = None
    # The network link to the actors' host: the one-way delay in ms, and bytes per second.
    link: tuple[float, int] | None = None
    # The cores that the small sweep may use. The forecast is for all of the machine's cores.
    cores: float | None = None
    measured: tuple[int, ...] = (1, 2)
    forecast: tuple[int, ...] = (8, 20)
    brief: bool = False  # If true, the forecast benchmark does not lengthen the waits.
    # Whether the forecast model and its interval were tuned on this workload.
    chosen_on: bool = False

    @property
    def simulator(self) -> bool:
        return self.env in ("HalfCheetah-v5", "ALE/Pong-v5")

    @property
    def computes(self) -> bool:
        habit = self.server[0] if self.server else ""
        costs = {"compute_ms", "child_ms"} & self.kwargs.keys()
        return bool(self.simulator or costs or habit == "compute" or self.options is _HEAVY)

    def for_many_actors(self) -> "Workload":
        """Return this workload with longer waits, so that many actors do not saturate two cores."""
        if self.brief or self.computes:
            return self
        return replace(
            self,
            kwargs={name: v * _SLOWER if name in _WAITS else v for name, v in self.kwargs.items()},
            server=self.server and (self.server[0], self.server[1] * _SLOWER),
            options={"batch_size": 64, "max_policy_lag": 24, "seconds": 1} | self.options,
        )

    def settings(self, folder: Path) -> Options:
        shares = {"folder": str(folder)} if self.server or self.env == "Locking" else {}
        return {
            "env": self.env if "-v" in self.env else f"{_ENVS}:{self.env}",
            "env_kwargs": self.kwargs | shares,
            "batch_size": 256,
            "learner_threads": 1,
            "device": "cpu",
            "baseline": False,
            "repeats": 3,
        } | self.options

    def true_rate(self, envs: int) -> float | None:
        """Compute one actor's rate from the env's parameters, where that is possible.

        The time that rollbench itself takes is left out.
        """
        if self.env == "Synthetic-v0":
            return 1000 / self.kwargs["compute_ms"]
        if self.simulator or self.options.get("vectorization") == "async":
            return None
        habit, ms = self.server or ("", 0.0)
        ms *= envs if habit == "crowd" else 1
        ms += self.kwargs.get("held", 0) + self.kwargs.get("child_ms", 0)
        return 1000 / (ms + long_run_ms(**self.kwargs))


_HEAVY: Options = {"hidden": (256, 256), "epochs": 32}
_WIDE = {"measured": (1, 2, 4), "forecast": (16, 40)}

WORKLOADS = {
    "steady wait": Workload("Waiting", {"step": 5}, chosen_on=True, **_WIDE),
    "brief wait": Workload("Waiting", {"step": 5}, brief=True, chosen_on=True, **_WIDE),
    "one lock": Workload("Locking", {"step": 4, "held": 1}, chosen_on=True, **_WIDE),
    "brief lock": Workload("Locking", {"step": 4, "held": 1}, brief=True, chosen_on=True, **_WIDE),
    "server that computes": Workload(
        "Remote", {"step": 4}, server=("compute", 1.5), chosen_on=True, **_WIDE
    ),
    "computes, from one core": Workload("Synthetic-v0", {"compute_ms": 4}, cores=1, chosen_on=True),
    "costly reset": Workload("Waiting", {"step": 2, "reset": 100}),
    "steps get slower": Workload("Waiting", {"step": 0.5, "last_step": 7.5, "length": 80}),
    "steps get faster": Workload("Waiting", {"step": 6, "last_step": 1, "length": 100}),
    "lengths vary widely": Workload("Waiting", {"step": 3, "reset": 40, "length": 25, "spread": 1}),
    "slow first steps": Workload("Waiting", {"step": 3, "slow_steps": 40}),
    "regular pauses": Workload("Waiting", {"step": 2.5, "pause": 150, "pause_every": 90}),
    "random pauses": Workload(
        "Waiting", {"step": 3, "pause": 60, "pause_every": 60, "random_pauses": True}
    ),
    "episodes too long to span": Workload("Waiting", {"step": 3, "reset": 1500, "length": 700}),
    "vector env, costly reset": Workload("waiting_batch", {"step": 3, "reset": 80, "length": 40}),
    "subprocesses, resets apart": Workload(
        "Waiting",
        {"step": 20, "reset": 100, "length": 40, "spread": 0.5},
        {"vectorization": "async", "batch_size": 64, "max_policy_lag": 24},
        brief=True,
    ),
    "queue at a server": Workload("Remote", {"step": 6}, server=("queue", 0.7), **_WIDE),
    "queue, random steps": Workload(
        "Remote", {"step": 4, "random_steps": True}, server=("queue", 1.2), **_WIDE
    ),
    "server slows with clients": Workload("Remote", {"step": 4}, server=("crowd", 0.3), **_WIDE),
    "child that computes": Workload("Remote", {"step": 5, "child_ms": 1}),
    "computes, from half a core": Workload("Synthetic-v0", {"compute_ms": 3}, cores=0.5),
    "heavy learner": Workload("Waiting", {"step": 5}, _HEAVY),
    "delayed link": Workload("Waiting", {"step": 2.5}, link=(150, 10**9)),
    "narrow link": Workload(
        "Waiting", {"step": 5, "obs_size": 256}, {"hidden": 8}, link=(5, 600_000)
    ),
    "HalfCheetah": Workload("HalfCheetah-v5", options={"batch_size": 2048}),
    "Pong": Workload("ALE/Pong-v5", options={"epochs": 1}, forecast=(8,)),
}
