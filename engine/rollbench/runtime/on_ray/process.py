"""The base class of every role's Ray actor, and the set-up of a new worker process."""

import gc
import os
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import psutil
import ray
from threadpoolctl import threadpool_limits

from rollbench.core.data.messages import Host
from rollbench.runtime.on_ray.remains import WORKER, Identity, end_workers
from rollbench.runtime.resources import describe_host

Variables = Mapping[str, str | None]

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)


class RoleWorker:
    """The Ray actor that runs one process of a role. It serves one run after another.

    For each run, the supervisor calls `prepare(channel, job, slot)` and then `run(channel)`, which
    works until the future from `channel.join()` is done, and returns a `FinalReport`. Both do their
    work inside `channel.watching()`, which sends the heartbeats.
    """

    @classmethod
    def ray_options(cls, processes: int) -> dict[str, Any]:
        """Return any further Ray options that this worker needs in a run of so many processes."""
        return {}

    def start(self, variables: Variables, token: str, ended: Sequence[Identity]) -> Identity:
        """Set this process up, and return its identity.

        It first kills what is left of the `ended` workers on this node, because their envs may
        still hold ports that the new envs will need.
        """
        node = this_node()
        end_workers([worker for worker in ended if worker.node == node])
        gc.disable()  # garbage collection would make importing torch a third slower
        self.set_up({**variables, WORKER: token})
        gc.freeze()
        gc.enable()
        return Identity(node, os.getpid(), psutil.Process().create_time(), token)

    def set_up(self, variables: Variables) -> None:
        set_up(variables)

    def host(self) -> Host:
        return this_host()


def set_up(variables: Variables) -> None:
    """Set the environment variables of a worker, and limit it to one compute thread.

    The limit overrides what a cluster exports, and the learner raises it later.
    """
    # The Slurm script starts Ray with a private HOME, which the user's code must not see.
    home = {"HOME": os.environ["ROLLBENCH_HOME"]} if "ROLLBENCH_HOME" in os.environ else {}
    set_variables({**ONE_THREAD, **home, **variables})
    threadpool_limits(1)


def set_variables(values: Variables) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def this_node() -> str:
    node: str = ray.get_runtime_context().get_node_id()
    return node


@cache
def this_host() -> Host:
    return describe_host(ray.util.get_node_ip_address())
