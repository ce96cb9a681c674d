"""The worker of the inference role, which runs the policy's network for the actors of a host."""

import importlib
import math
from contextlib import ExitStack, closing
from dataclasses import replace

from rollbench.actors.inference.batching import CallCost
from rollbench.actors.inference.buffers import ServerAddress
from rollbench.actors.inference.server import InferenceServer
from rollbench.config.job import Job
from rollbench.core.data.weights import Weights
from rollbench.core.metrics.timers import PhaseTimer
from rollbench.runtime.calls.shared_memory import SharedMemory
from rollbench.runtime.on_ray.beats import CoordinatorChannel
from rollbench.runtime.on_ray.process import RoleWorker, Variables, this_host, this_node
from rollbench.runtime.on_ray.protocol import FinalReport, opened

_REPORT_SECONDS = 0.1
_TIMED_ROWS = 64  # the larger of the two batches on which the cost of a call is measured


class InferenceActor(RoleWorker):
    def set_up(self, variables: Variables) -> None:
        super().set_up(variables)
        importlib.import_module("rollbench.actors.inference.torch_network")

    def prepare(self, channel: CoordinatorChannel, job: Job, slot: int) -> None:
        if job.attached:  # the threads were chosen on the driver's host, which may be larger
            threads = min(job.sizing.inference_threads, math.ceil(this_host().cores))
            job = replace(job, sizing=replace(job.sizing, inference_threads=threads))
        spec, self._slot = job.collector.policy, slot
        with channel.watching() as watchdog, watchdog.loading():
            self._network, self._job = job.build_network(spec), job
            self._cost = CallCost.measure(self._network, spec, _TIMED_ROWS)

    def run(self, channel: CoordinatorChannel) -> FinalReport:
        """Serve the actors until the run ends."""
        network, job = self._network, self._job
        del self._network, self._job

        def newest_weights() -> Weights:
            return opened(coordinator.call("newest_weights").reply().value.weights)

        timer = job.traced(PhaseTimer())
        # Fixed weights serve one evaluation, which is too short to repay capturing CUDA graphs.
        build = replace(job, compute=replace(job.compute, cuda_graph=False)).build_network
        with channel.watching() as watchdog, ExitStack() as stack:
            coordinator = stack.enter_context(closing(channel.connect(SharedMemory())))
            server = InferenceServer(network, self._cost, newest_weights, build, timer)
            stack.enter_context(closing(server))
            address = ServerAddress(this_node(), server.name, slot=self._slot)
            if job.attached:
                from rollbench.actors.inference.stream import serving_streams  # imports gRPC

                streams = serving_streams(server.name, this_host().address, job.actors)
                stream, token = stack.enter_context(streams)
                address = replace(address, stream=stream, token=token)
            dismissed, reported = channel.join(address), timer.clock()
            timer.restart()
            with job.instrumented("inference"), watchdog.stepping(lambda: server.turns, "batch"):
                while not dismissed.done():
                    server.serve(_REPORT_SECONDS)
                    if timer.clock() - reported >= _REPORT_SECONDS:
                        channel.report_usage(server.usage())
                        reported = timer.clock()
        return FinalReport.of(watchdog, timer)
