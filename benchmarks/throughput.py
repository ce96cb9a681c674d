"""Compares each algorithm's samples per second with other RL libraries (the peers).

Each side first tries a few settings of threads and workers, and is then measured at its best one.
The sides alternate, in fresh processes, and only the steady state is timed. A bf16 row appears only
if the CPU has those instructions. workloads.py describes the workloads.
"""

from collections.abc import Callable
from functools import partial
from statistics import median

import torch
from threadpoolctl import threadpool_limits

from benchmarks import rig, workloads
from benchmarks.learner import flops_per_sample, matmul_gflops
from benchmarks.page import against, ratios, show_details, spread, table
from benchmarks.peers import environment
from benchmarks.peers.candidates import candidates
from benchmarks.pipeline import rates_alone
from benchmarks.workloads import Options
from rollbench.config.job import Job
from rollbench.core.options.learning import OffPolicyOptions
from rollbench.learner.compute.device import has_bf16
from rollbench.results.figures import figure
from rollbench.runtime.resources import usable_cores

ROUNDS, SECONDS, TRIAL_SECONDS = 3, 3.0, 2.0
OURS, SB3 = "rollbench", "Stable-Baselines3"
NATIVE, BF16, FACTORY, WORTH = "native envs", "bf16", "Sample Factory", "both cores' worth"

# A side is a description of its setting, and a function that measures its samples per second.
Side = tuple[str, Callable[[], float]]
# A target is two sides' names and any minimum ratio of their rates.
Target = tuple[str, str, float | None]


def ppo() -> str:
    ours = {OURS: workloads.PPO, NATIVE: workloads.PPO_NATIVE}
    others = {SB3: _peer("sb3-ppo"), FACTORY: _peer("sample-factory-ppo"), WORTH: ("", _worth)}
    targets = [(OURS, SB3, 4.5), (OURS, WORTH, 0.85), (OURS, FACTORY, None), (NATIVE, SB3, 10)]
    return _race(ours, workloads.PPO_ENVS, others, targets)


def gymnax() -> str:
    others = {"rejax": _peer("rejax-ppo")}
    return _race({OURS: workloads.PPO_GYMNAX}, workloads.PPO_ENVS, others, [(OURS, "rejax", 1.5)])


def pixels() -> str:
    others = {SB3: _peer("sb3-pixels"), FACTORY: _peer("sample-factory-pixels")}
    targets = [(OURS, SB3, 1.7), (OURS, FACTORY, None), (BF16, OURS, None)]
    return _race(_with_bf16(workloads.PPO_PIXELS), workloads.PIXELS_ENVS, others, targets)


def sac() -> str:
    others, targets = {"SBX": _peer("sbx-sac")}, [(OURS, "SBX", 1.4), (BF16, OURS, None)]
    return _race(_with_bf16(workloads.SAC), workloads.SAC_ENVS, others, targets)


def dqn() -> str:
    others = {"SBX": _peer("sbx-dqn")}
    return _race({OURS: workloads.DQN}, workloads.SAC_ENVS, others, [(OURS, "SBX", 1.4)])


def recurrent() -> str:
    others = {"sb3-contrib": _peer("sb3-recurrent")}
    targets = [(OURS, "sb3-contrib", 2.0)]
    return _race({OURS: workloads.RECURRENT}, workloads.RECURRENT_ENVS, others, targets)


def rllib() -> str:
    races = [
        ("PPO", workloads.PPO, workloads.PPO_ENVS, 5),
        ("SAC", workloads.SAC, workloads.SAC_ENVS, 15),
    ]
    parts = []
    for name, workload, envs, goal in races:
        ours, theirs = f"{OURS} {name}", f"RLlib {name}"
        others = {theirs: _peer(f"rllib-{name.lower()}")}
        parts.append(_race({ours: workload}, envs, others, [(ours, theirs, goal)]))
    return "\n\n".join(parts)


def _with_bf16(workload: Options) -> dict[str, Options]:
    narrow = {BF16: workload | {"precision": "bf16"}} if has_bf16(torch.device("cpu")) else {}
    return {OURS: workload, **narrow}


def _race(
    ours: dict[str, Options], envs: int, others: dict[str, Side], targets: list[Target]
) -> str:
    jobs = _our_best(ours, envs)
    rates: dict[str, list[float]] = {name: [] for name in (*jobs, *others)}

    def run_ours(order: int) -> dict[str, float]:
        # Ray is stopped after each measurement, so that it takes no CPU time from a peer.
        with rig.started(max(job.actors for job in jobs.values())) as runtime:
            turns = list(jobs.items())[::order]
            return {n: rig.measure(runtime, job, SECONDS).samples_per_second for n, job in turns}

    def run_others(order: int) -> dict[str, float]:
        return {name: run() for name, (_, run) in list(others.items())[::order]}

    gflops = []
    for index in range(ROUNDS):
        gflops.append(matmul_gflops())
        order = -1 if index % 2 else 1
        for run in (run_ours, run_others)[::order]:
            for name, rate in run(order).items():
                rates[name].append(rate)
                print(f"round {index + 1}, {name}: {rate:,.0f} samples/s", flush=True)
    settings = {name: setting for name, (setting, _) in others.items()} | {
        name: f"`--actors {job.actors} --learner-threads {job.compute.threads}`"
        for name, job in jobs.items()
    }
    rows = [(name, settings[name], spread(each)) for name, each in rates.items()]
    show_details(table(["side", "best setting", "samples/s"], rows))
    name, job = next(iter(jobs.items()))
    if not (job.collector.policy.encoder or job.collector.policy.memory):
        show_details(_ceiling(job, rates[name], gflops))
    comparisons = [
        (
            f"{one} ÷ {other}",
            figure(median(rates[one])),
            spread(ratio := ratios(rates[one], rates[other])),
            against(ratio, goal) if goal else "",
        )
        for one, other, goal in targets
        if one in rates
    ]
    return table(["sides", "samples/s", "ratio", "target"], comparisons)


def _ceiling(job: Job, rates: list[float], gflops: list[float]) -> str:
    flops = flops_per_sample(job.collector.policy, job.options)
    if isinstance(job.options, OffPolicyOptions):
        flops *= job.options.samples_per_insert
    ceiling = [usable_cores() * each * 1e9 / flops for each in gflops]
    return (
        f"One core multiplied float32 matrices at {spread(gflops)} GFLOP/s. If every core did "
        f"nothing else, the rate would be {figure(median(ceiling))} samples/s. rollbench reached "
        f"{median(ratios(rates, ceiling)):.0%} of that."
    )


def _our_best(ours: dict[str, Options], envs: int) -> dict[str, Job]:
    cores = int(usable_cores())
    counts = [n for n in (1, 2, 4, 8, 16) if n <= min(cores, envs)]
    settings = [
        {"actors": n, "envs_per_actor": envs // n, "learner_threads": t}
        for n in counts
        for t in sorted({1, min(cores, 2), min(cores, 4)})
    ]
    with rig.started(max(counts)) as runtime:

        def trial(job: Job) -> float:
            return rig.measure(runtime, job, TRIAL_SECONDS).samples_per_second

        return {
            name: max((rig.job_for(workload | each) for each in settings), key=trial)
            for name, workload in ours.items()
        }


def _peer(workload: str) -> Side:
    def run(script: str, arguments: list[str], seconds: float) -> float:
        rate = environment.run(script, *arguments, "--seconds", str(seconds))["samples_per_second"]
        return float(rate)

    options = candidates(workload, int(usable_cores()))
    script, arguments = max(options, key=lambda option: run(*option, TRIAL_SECONDS))
    return f"`{' '.join(arguments)}`", partial(run, script, arguments, SECONDS)


def _worth() -> float:
    """Return the rate if each core did only an actor's or the learner's work, as fast as alone."""
    alone = {"actors": 1, "envs_per_actor": workloads.PPO_ENVS, "learner_threads": 1}
    with threadpool_limits(1, user_api="blas"):
        actor, learner = rates_alone(rig.job_for(workloads.PPO | alone))
    return usable_cores() / (1 / actor + 1 / learner)
