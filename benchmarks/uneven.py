"""Measures one actor with 32 waiting envs, stepped in lock-step or as each becomes ready.

The settings are PPO's defaults. The ceiling is the sum of the rates that the envs would have alone.
The MB column is the actor's private memory, whose target is 150.
"""

from statistics import median

from benchmarks import envs, rig
from benchmarks.page import against, spread, table

ROUNDS, SECONDS, ENVS = 3, 4.0, 32
STEADY = {"step": 5.0, "length": 200}
PAUSING = STEADY | {"pause": 245.0, "pause_every": 100, "random_pauses": True}
# Each row is a title, the env's arguments, its stepping, and the target share of the ceiling.
ROWS = (
    ("waits 5 ms", STEADY, {"vectorization": "threads"}, 0.8),
    ("1 step in 100 waits 250 ms", PAUSING, {"vectorization": "threads"}, None),
    ("the same", PAUSING, {"vectorization": "threads", "step_ready": 0.25}, 0.8),
    ("the same", PAUSING, {"vectorization": "async", "step_ready": 0.25}, None),
)


def uneven() -> str:
    common = {"env": f"{envs.__file__}:Waiting", "actors": 1, "envs_per_actor": ENVS}
    jobs = [rig.job_for(common | how | {"env_kwargs": env}) for _, env, how, _ in ROWS]
    with rig.started(1) as runtime:
        rounds = [[rig.measure(runtime, job, SECONDS) for job in jobs] for _ in range(ROUNDS)]
    rows = []
    for (name, env, how, target), runs in zip(ROWS, zip(*rounds, strict=True), strict=True):
        rates = [run.samples_per_second for run in runs]
        shares = [rate * envs.long_run_ms(**env) / 1000 / ENVS for rate in rates]
        memory = median(run.memory_bytes["actor"] for run in runs) / 1e6
        rows.append(
            (
                name,
                ", ".join(f"`{option}={value}`" for option, value in how.items()),
                spread(rates),
                spread(shares),
                against(shares, target) if target else "",
                f"{memory:,.0f}" if how["vectorization"] == "threads" else "",
            )
        )
    return table(["env", "stepping", "samples/s", "share of the ceiling", "target", "MB"], rows)
