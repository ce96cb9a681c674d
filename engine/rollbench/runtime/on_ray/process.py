"""What every worker process does first."""

import gc
import os
from collections.abc import Mapping, Sequence
from functools import cache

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


class Role:
    """What the Ray actors of a run have in common."""

    def start(self, variables: Variables, token: str, ended: Sequence[Identity]) -> Identity:
        """The `ended` workers go first, since their envs may hold the ports that ours will need."""
        node = ray.get_runtime_context().get_node_id()
        end_workers([worker for worker in ended if worker.node == node])
        gc.disable()  # collecting while torch is imported would add a third to the time
        self.set_up({**variables, WORKER: token})
        gc.freeze()
        gc.enable()
        return Identity(node, os.getpid(), psutil.Process().create_time(), token)

    def set_up(self, variables: Variables) -> None:
        set_up(variables)

    def host(self) -> Host:
        return this_host()


def set_up(variables: Variables) -> None:
    """One thread, whatever the cluster exports. The learner then asks for its own count.

    A JAX env steps on the CPU, in the baseline as in the actors.
    """
    set_variables({**ONE_THREAD, "JAX_PLATFORMS": "cpu", **variables})
    threadpool_limits(1)


def set_variables(values: Variables) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@cache
def this_host() -> Host:
    return describe_host(ray.util.get_node_ip_address())
