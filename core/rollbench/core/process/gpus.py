"""Asks the NVIDIA driver about this host's GPUs, whether or not torch can use them."""

import os
from contextlib import suppress
from itertools import takewhile
from typing import Any


def gpu_names() -> list[str]:
    """Return the names of the working GPUs that `CUDA_VISIBLE_DEVICES` allows.

    This asks the driver directly, because importing torch takes seconds.
    """
    import pynvml

    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError:  # No NVIDIA driver is installed.
        return []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))
    # CUDA stops reading at the first entry that is not a valid device id, such as -1.
    ids = takewhile(
        lambda each: each.startswith(("GPU-", "MIG-")) or (each.isdecimal() and int(each) < count),
        map(str.strip, visible.split(",")),
    )
    names = []
    for each in ids:
        with suppress(pynvml.NVMLError):  # A broken GPU must not hide the others.
            names.append(str(pynvml.nvmlDeviceGetName(_handle(each, count))))
    pynvml.nvmlShutdown()
    return names


def _handle(device_id: str, count: int) -> Any:
    """Return NVML's handle for a GPU's index, a prefix of its UUID, or a MIG instance's UUID."""
    import pynvml

    if device_id.isdecimal():
        return pynvml.nvmlDeviceGetHandleByIndex(int(device_id))
    for index in range(count):
        with suppress(pynvml.NVMLError):
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            if pynvml.nvmlDeviceGetUUID(handle).startswith(device_id):
                return handle
    return pynvml.nvmlDeviceGetHandleByUUID(device_id)


def gpu_utilization() -> float | None:
    """Return the utilization of the busiest GPU, from 0 to 1, or None if it cannot be read.

    The figure covers all programs on the host, over the driver's last sampling period.
    """
    import pynvml

    with suppress(pynvml.NVMLError, ValueError):
        pynvml.nvmlInit()
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        return float(max(pynvml.nvmlDeviceGetUtilizationRates(each).gpu for each in handles)) / 100
    return None
