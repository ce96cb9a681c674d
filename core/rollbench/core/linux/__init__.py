"""Everything that only Linux has. Each function says what it does on another system."""

import select

from rollbench.core.errors import BadInput

IS_LINUX = hasattr(select, "epoll")  # A test removes epoll to imitate another system.


def require_linux(feature: str) -> None:
    if not IS_LINUX:
        raise BadInput(f"{feature} needs Linux. On another system, run it in a Linux container.")
