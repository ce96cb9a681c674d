"""This host's NVIDIA GPUs as the driver lists them, whether or not torch can use them."""

import os
from contextlib import suppress
from itertools import takewhile
from typing import Any


def gpu_names() -> list[str]:
    """The visible GPUs that answer, found without the seconds that importing torch takes."""
    import pynvml

    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError:  # no driver
        return []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))
    # CUDA stops reading at the first entry that is no device's id, such as -1.
    ids = takewhile(
        lambda each: each.startswith(("GPU-", "MIG-")) or (each.isdecimal() and int(each) < count),
        map(str.strip, visible.split(",")),
    )
    names = []
    for each in ids:
        with suppress(pynvml.NVMLError):  # a broken GPU must not hide the others
            names.append(str(pynvml.nvmlDeviceGetName(_handle(each, count))))
    pynvml.nvmlShutdown()
    return names


def _handle(device_id: str, count: int) -> Any:
    """`device_id` is an index, a GPU's UUID or its beginning, or a MIG instance's UUID."""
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
    """Of the busiest GPU, by any program, over the driver's latest fraction of a second."""
    import pynvml

    with suppress(pynvml.NVMLError, ValueError):
        pynvml.nvmlInit()
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        return float(max(pynvml.nvmlDeviceGetUtilizationRates(each).gpu for each in handles)) / 100
    return None
