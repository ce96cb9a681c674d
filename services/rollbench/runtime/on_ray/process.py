"""What every worker process does first."""

import os
from collections.abc import Mapping
from functools import cache

import ray
from threadpoolctl import threadpool_limits

from rollbench.core.messages import Host
from rollbench.runtime.resources import describe_host

Variables = Mapping[str, str | None]

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)


def set_up(variables: Variables) -> None:
    """One thread, whatever the cluster exports. The learner then asks for its own count.

    A JAX env steps on the CPU, in the baseline and in evaluation as in the actors.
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
