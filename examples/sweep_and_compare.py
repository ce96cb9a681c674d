"""An example of running a sweep, printing its answer and checking for a regression, from Python.

python examples/sweep_and_compare.py
"""

from rollbench.bench import compare, render, sweep


def measure(wait_ms):
    """Run a short sweep on a synthetic env that waits `wait_ms` per step, as a remote one would."""
    return sweep(
        "Synthetic-v0",
        env_kwargs={"wait_ms": wait_ms},
        actors=[1, 2],
        envs_per_actor=2,
        batch_size=64,
        seconds=0.25,
        repeats=3,
        forecast=[8],
    )


if __name__ == "__main__":
    before = measure(wait_ms=0.5)
    print(render(before, "answer"))
    for point in before.points:
        print(point.actors, round(point.samples_per_second.median), point.bottleneck)

    comparison = compare(before, measure(wait_ms=1.5))
    print(render(comparison, "markdown"))
    print("regressed:", comparison.regressed)
