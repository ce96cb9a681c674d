"""The replay cycle against cpprb: draw 256 by priority with weights, then update them."""

import time

import numpy as np

from benchmarks.page import against, ratios, spread, table
from benchmarks.peers import environment
from rollbench.core.rollout import Rollout
from rollbench.core.spaces import BoxActions, Observations, Spaces
from rollbench.replay.prioritization import Prioritization
from rollbench.replay.transitions import Transitions

ROUNDS, SECONDS, CAPACITY, BATCH = 5, 1.5, 100_000, 256


def replay() -> str:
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


def _microseconds(capacity: int) -> float:
    rng = np.random.default_rng(0)
    spaces = Spaces(Observations((8,)), BoxActions((4,), (-1.0,) * 4, (1.0,) * 4))
    store = Transitions(spaces, capacity, Prioritization(anneal_samples=10**12), rng)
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
