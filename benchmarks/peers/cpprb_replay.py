"""Measure cpprb on the matched replay cycle: draw by priority, then update the priorities."""

import argparse
import time

import numpy as np
from cpprb import PrioritizedReplayBuffer
from output import emit

WIDTHS = {"obs": 8, "next_obs": 8, "act": 4, "rew": 1, "done": 1}
BATCH = 256
ALPHA = 0.6
BETA = 0.4
CYCLES_PER_ROUND = 256


def filled(capacity: int, rng: np.random.Generator) -> PrioritizedReplayBuffer:
    fields = {name: {"shape": width, "dtype": np.float32} for name, width in WIDTHS.items()}
    buffer = PrioritizedReplayBuffer(capacity, fields, alpha=ALPHA)
    rows = {name: rng.random((capacity, width), np.float32) for name, width in WIDTHS.items()}
    buffer.add(**rows, priorities=rng.random(capacity, np.float32))
    return buffer


def cycle(buffer: PrioritizedReplayBuffer, errors: np.ndarray) -> None:
    """Draw a batch and update its priorities, once for each row of `errors`."""
    for row in errors:
        buffer.update_priorities(buffer.sample(BATCH, beta=BETA)["indexes"], row)


def verify(buffer: PrioritizedReplayBuffer, capacity: int) -> dict[str, object]:
    drawn = buffer.sample(BATCH, beta=BETA)
    found = {name: drawn[name].shape for name in (*WIDTHS, "weights")}
    wanted = {name: (BATCH, width) for name, width in WIDTHS.items()} | {"weights": (BATCH,)}
    stored = buffer.get_stored_size()
    if found != wanted or stored != capacity or np.ptp(drawn["weights"]) == 0:
        raise AssertionError(
            f"the peer did not run the matched workload: drew {found} from {stored} transitions"
        )
    return {"transitions": stored, "drawn": found, "alpha": ALPHA, "beta": BETA}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seconds", type=float, default=3.0, help="the minimum time to measure for"
    )
    parser.add_argument("--capacity", type=int, default=100_000, help="the buffer's size")
    args = parser.parse_args()

    rng = np.random.default_rng(0)
    buffer = filled(args.capacity, rng)
    errors = rng.random((CYCLES_PER_ROUND, BATCH), np.float32)
    cycle(buffer, errors)

    cycles, started = 0, time.perf_counter()
    while (seconds := time.perf_counter() - started) < args.seconds or not cycles:
        cycle(buffer, errors)
        cycles += len(errors)
    result = {
        "microseconds_per_cycle": 1e6 * seconds / cycles,
        "seconds": seconds,
        "counts": {"cycles": cycles},
        "work": verify(buffer, args.capacity),
    }
    emit(result, ["cpprb"])


if __name__ == "__main__":
    main()
