"""The NVIDIA GPUs of this host."""

import os


def gpu_names() -> list[str]:
    """The visible NVIDIA GPUs, found without the seconds that importing torch takes."""
    import pynvml

    try:
        pynvml.nvmlInit()
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        names = [str(pynvml.nvmlDeviceGetName(handle)) for handle in handles]
        pynvml.nvmlShutdown()
    except pynvml.NVMLError:
        return []
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None or not names:
        return names
    ids = [part.strip() for part in visible.split(",")]
    by_index = [names[int(i)] for i in ids if i.isdecimal() and int(i) < len(names)]
    return by_index + [names[0] for i in ids if i.startswith(("GPU-", "MIG-"))]
