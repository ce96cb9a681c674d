"""Each algorithm against its peers, with every side at its best setting, alternately."""

from collections.abc import Callable
from functools import partial
from statistics import median

from benchmarks import rig, workloads
from benchmarks.learner import flops_per_sample, matmul_gflops
from benchmarks.page import against, ratios, spread, table
from benchmarks.peers import environment
from benchmarks.peers.candidates import candidates
from benchmarks.workloads import Options
from rollbench.config.job import Job
from rollbench.runtime.resources import usable_cores

ROUNDS, SECONDS, TRIAL_SECONDS = 5, 5.0, 3.0

Side = tuple[str, Callable[[], float]]  # its setting, and a run that gives samples per second


def ppo() -> str:
    jobs = [_our_best(work, workloads.PPO_ENVS) for work in (workloads.PPO, workloads.PPO_NATIVE)]
    sides = {"rollbench": _ours(jobs[0]), "rollbench, native envs": _ours(jobs[1])}
    sides |= {"Stable-Baselines3": _peer("sb3-ppo"), "RLlib": _peer("rllib-ppo")}
    targets = [
        ("rollbench", "Stable-Baselines3", 2.5),
        ("rollbench", "RLlib", 5),
        ("rollbench, native envs", "Stable-Baselines3", 4),
    ]
    return _race(sides, targets, flops_per_sample(jobs[0].collector.policy, jobs[0].options))


def sac() -> str:
    job = _our_best(workloads.SAC, workloads.SAC_ENVS)
    sides = {"rollbench": _ours(job)}
    sides |= {"Stable-Baselines3": _peer("sb3-sac"), "RLlib": _peer("rllib-sac")}
    targets = [("rollbench", "Stable-Baselines3", 1.5), ("rollbench", "RLlib", 15)]
    per_row = flops_per_sample(job.collector.policy, job.options)
    return _race(sides, targets, per_row * workloads.SAC["samples_per_insert"])


def dqn() -> str:
    job = _our_best(workloads.DQN, workloads.SAC_ENVS)
    sides = {"rollbench": _ours(job), "Stable-Baselines3": _peer("sb3-dqn")}
    per_sample = (
        flops_per_sample(job.collector.policy, job.options) * workloads.DQN["samples_per_insert"]
    )
    return _race(sides, [("rollbench", "Stable-Baselines3", 2.5)], per_sample)


def _race(sides: dict[str, Side], targets: list[tuple[str, str, float]], flops: float) -> str:
    rates: dict[str, list[float]] = {name: [] for name in sides}
    gflops = []
    for index in range(ROUNDS):
        gflops.append(matmul_gflops(1))
        for name in list(sides)[:: -1 if index % 2 else 1]:
            rates[name].append(sides[name][1]())
            print(f"round {index + 1}, {name}: {rates[name][-1]:,.0f} samples/s", flush=True)
    ceiling = [usable_cores() * each * 1e9 / flops for each in gflops]
    figures = [
        (name, sides[name][0], spread(each), f"{median(ratios(each, ceiling)):.0%}")
        for name, each in rates.items()
    ]
    comparisons = [
        (
            f"{ours} ÷ {peer}",
            spread(ratio := ratios(rates[ours], rates[peer])),
            against(ratio, goal),
        )
        for ours, peer, goal in targets
    ]
    return "\n\n".join(
        [
            table(["side", "best setting", "samples/s", "share of the ceiling"], figures),
            table(["ratio", "measured", "target"], comparisons),
            f"One core multiplied float32 matrices at {spread(gflops)} GFLOP/s, so all of them "
            f"doing nothing else would allow {spread(ceiling)} samples/s: the ceiling.",
        ]
    )


def _our_best(workload: Options, envs: int) -> Job:
    cores = int(usable_cores())
    counts = [n for n in (1, 2, 4, 8, 16) if n <= min(cores, envs)]
    jobs = [
        rig.job_for(workload | {"actors": n, "envs_per_actor": envs // n, "learner_threads": t})
        for n in counts
        for t in sorted({1, min(cores, 2), min(cores, 4)})
    ]
    with rig.started(max(counts)) as runtime:
        return max(
            jobs, key=lambda job: rig.measure(runtime, job, TRIAL_SECONDS).samples_per_second
        )


def _ours(job: Job) -> Side:
    def run() -> float:
        with rig.started(job.actors) as runtime:  # stopped again, so that it costs a peer nothing
            return rig.measure(runtime, job, SECONDS).samples_per_second

    return f"`--actors {job.actors} --learner-threads {job.compute.threads}`", run


def _peer(workload: str) -> Side:
    def run(script: str, arguments: list[str], seconds: float) -> float:
        rate = environment.run(script, *arguments, "--seconds", str(seconds))["samples_per_second"]
        return float(rate)

    options = candidates(workload, int(usable_cores()))
    script, arguments = max(options, key=lambda option: run(*option, TRIAL_SECONDS))
    return f"`{' '.join(arguments)}`", partial(run, script, arguments, SECONDS)
