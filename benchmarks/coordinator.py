"""Measures the coordinator while four processes play the messages of up to 1,000 actors.

The players call through Ray, as actors on other hosts do. Each played actor joins the run, and then
hands off the references of a 16-step rollout for each permit, as it would with replay shards. This
process plays the learner, and polls for the status as the driver does.
"""

import time
from dataclasses import replace

import numpy as np
import psutil

from benchmarks import rig
from benchmarks.page import table
from benchmarks.workloads import WAITING
from rollbench.core.data.messages import Host
from rollbench.core.data.weights import Weights
from rollbench.replay.shards.references import with_references
from rollbench.runtime.calls.shared_memory import SharedMemory
from rollbench.runtime.progress import LearnerState
from rollbench.runtime.roles import ACTORS, SHARDS

PLAYERS, UPDATES, STEPS = 4, 8, 16
_HOST = Host("127.0.0.1", 1.0)


def coordinator() -> str:
    with rig.started(1):
        rows = [_measure(actors) for actors in (100, 1000)]
    header = ["actors", "ms of CPU a rollout", "ms a status poll", "threads", "MB"]
    return table(header, rows)


def _measure(actors: int) -> tuple[object, ...]:
    import ray

    from rollbench.runtime.on_ray.coordinator.relays import Feedback
    from rollbench.runtime.on_ray.replay import ReplayActor

    sizes = {"actors": 1, "batch_size": STEPS * actors, "rollout_length": STEPS, "replay_shards": 2}
    job = replace(rig.job_for(WAITING | sizes | {"minibatch_size": STEPS}), actors=actors)
    replay = ray.remote(ReplayActor).options(num_cpus=0, **ReplayActor.ray_options(actors)).remote()
    process = psutil.Process(ray.get(replay.start.remote({}, "coordinator", [])).pid)
    ray.get(replay.prepare.remote(job))
    ray.get(replay.begin.remote(60.0))
    replay.join_until_stopped.remote(SHARDS.member(0), _HOST, None)
    play = ray.remote(num_cpus=0)(_play)
    players = [play.remote(replay, job, range(n, actors, PLAYERS)) for n in range(PLAYERS)]

    learner = ray.get(replay.address.remote()).connect(SharedMemory())
    flat, errors, readings = np.zeros(job.collector.policy.size, np.float32), None, []
    for version in range(UPDATES):
        feedback = Feedback(Weights(version, flat), errors, LearnerState())
        errors = learner.call("draw", version, feedback, None).reply().value.batch.weights
        received = ray.get(replay.snapshot.remote()).replay.samples if version in (2, 7) else 0
        readings += [(sum(process.cpu_times()[:2]), received / STEPS)] * bool(received)
    (cpu_before, before), (cpu_after, after) = readings
    time.sleep(3)  # The players fill the lag bound, and then wait.
    began = time.perf_counter()
    ray.get(replay.status.remote())
    poll = time.perf_counter() - began
    threads, memory = process.num_threads(), process.memory_full_info().uss
    ray.get(replay.close.remote(LearnerState()))
    ray.get(players)
    learner.close()
    ray.kill(replay)
    each = (cpu_after - cpu_before) / (after - before)
    return f"{actors:,}", f"{each * 1e3:.2f}", f"{poll * 1e3:.0f}", f"{threads:,}", memory // 10**6


def _play(replay, job, numbers: range) -> None:
    import ray

    from rollbench.runtime.on_ray.protocol import pack, unpack

    collector = job.build_collector(0)
    collector.policy.load(Weights(0, np.zeros(job.collector.policy.size, np.float32)))
    template = collector.collect()
    template = replace(template, rollout=with_references(template.rollout, 0, 0))

    def exchange(actor, hand_off, version):
        return replay.serve_remote.remote(pack(("exchange", (actor, hand_off, version, True))))

    for actor in numbers:
        replay.join_until_stopped.remote(ACTORS.member(actor), _HOST, None)
    pending = {exchange(actor, None, -1): (actor, 0, -1) for actor in numbers}
    while pending:
        ready = ray.wait(list(pending), num_returns=len(pending), timeout=0.02)[0]
        for reference, reply in zip(ready, ray.get(ready), strict=True):
            actor, sequence, version = pending.pop(reference)
            if permit := unpack(reply).value:
                version = permit.weights.version if permit.weights else version
                hand_off = replace(template, actor=actor, sequence=sequence, version=version)
                pending[exchange(actor, hand_off, version)] = actor, sequence + 1, version
