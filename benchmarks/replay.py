"""Compares the replay table's speed with cpprb's, and measures the replay process's capacity.

The table holds 100,000 transitions, each of 8 observation floats and 4 action floats.
"""

import time

import numpy as np

from benchmarks import rig
from benchmarks.page import against, ratios, spread, table
from benchmarks.peers import environment
from rollbench.core.data.rollout import Rollout
from rollbench.core.data.spaces import BoxActions, Observations, Spaces
from rollbench.replay.prioritization import Prioritization
from rollbench.replay.transitions import TransitionRing

ROUNDS, SECONDS, CAPACITY, BATCH = 5, 1.5, 100_000, 256


def replay() -> str:
    """Time cycles that draw 256 transitions by priority, with weights, and update priorities."""
    ours, larger, theirs = [], [], []
    for _ in range(ROUNDS):
        ours.append(_microseconds(CAPACITY))
        peer = environment.run("cpprb_replay.py", f"--seconds={SECONDS}", f"--capacity={CAPACITY}")
        theirs.append(peer["microseconds_per_cycle"])
        larger.append(_microseconds(10 * CAPACITY))
    faster, growth = ratios(theirs, ours), ratios(larger, ours)
    rows = [
        ("rollbench, 100,000 transitions", spread(ours), "", ""),
        ("cpprb, 100,000", spread(theirs), spread(faster), against(faster, 3)),
        (
            "rollbench, 1,000,000",
            spread(larger),
            spread(growth),
            f"at most 2: {'met' if np.median(growth) <= 2 else '**missed**'}",
        ),
    ]
    return table(["table", "µs a cycle", "÷ the first row", "target"], rows)


def replay_process() -> str:
    """Measure what the replay process handles per second of its own CPU time, in a real run.

    A few cores cannot keep the replay busy, so this is an upper bound on its rate with a whole
    core. Each byte is counted once, although it comes in as a rollout and goes out as a batch.
    """
    rows = []
    with rig.started(2) as runtime:
        for floats, length, batch in ((8, 16, 2048), (512, 64, 1024), (8192, 64, 256)):
            options = {
                "env": "Synthetic-v0",
                "env_kwargs": {"obs_size": floats},
                "actors": 2,
                "envs_per_actor": 1,
                "rollout_length": length,
                "batch_size": batch,
                "hidden": (4,),
                "epochs": 1,
                "device": "cpu",
            }
            job, size = rig.job_for(options), 4 * floats * (length + 1)
            repeats = [rig.measure(runtime, job, SECONDS) for _ in range(3)]
            rollouts = [each.replay.samples / each.replay.cpu / length for each in repeats]
            megabytes = [each * size / 1e6 for each in rollouts]
            rows.append((f"{size / 1000:,.1f}", spread(rollouts), spread(megabytes)))
    header = ["kB in a rollout", "rollouts/s", "MB/s"]
    return f"{table(header, rows)}\n\nThe last row's target is {against(megabytes, 2000)}."


def _microseconds(capacity: int) -> float:
    rng = np.random.default_rng(0)
    spaces = Spaces(Observations((8,)), BoxActions((4,), (-1.0,) * 4, (1.0,) * 4))
    store = TransitionRing(spaces, capacity, Prioritization(anneal_samples=10**12), rng)
    obs, rewards = rng.random((1000, 8), np.float32), rng.random(1000, np.float32)
    last = np.arange(1000) % 200 == 199
    while store.inserted < capacity:
        store.insert(Rollout(obs, obs[:, :4], rewards, rewards, last, last, obs[last]))
    errors = rng.random((1024, BATCH), np.float32)
    cycles, began = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < SECONDS:
        keys, _ = store.draw(1, BATCH)
        store.update(keys, errors[cycles % len(errors)])
        cycles += 1
    return elapsed / cycles * 1e6
