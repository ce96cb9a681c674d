"""Starts and controls the two processes that run BASE and NEW."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from rollbench.bench.commands.ab.checkouts import check_out
from rollbench.bench.commands.ab.concurrent_pairs import ConcurrentPairs
from rollbench.bench.commands.ab.installs import installed_packages
from rollbench.bench.commands.ab.progress import ProgressLog
from rollbench.bench.commands.ab.remote import Remote
from rollbench.bench.commands.ab.sandbox import Sandbox
from rollbench.bench.commands.ab.scratch import scratch_folder
from rollbench.bench.commands.ab.side import Prepared, Workload
from rollbench.bench.commands.ab.turns import Turns
from rollbench.bench.harness import paths
from rollbench.config.settings import Settings
from rollbench.core.linux.scheduler import current_cpu


class Sides:
    """The processes of BASE and NEW, with the operations that apply to both."""

    def __init__(self, base: Remote, new: Remote, progress: ProgressLog) -> None:
        self.base, self.new, self.progress = base, new, progress
        self.both = base, new
        self._setups: dict[Remote, bytes] = {}

    def prepare(self, side: Remote, settings: Settings) -> Prepared:
        """Have one version take its first look at the env, and keep its setup for restarts.

        Prepare the versions one at a time, because both give their env an `{index}` of 0.
        """
        self.progress.announce(f"Starting {side.title} ({side.version.name})")
        own = paths.moved(paths.located(settings), side.sandbox.moved)
        prepared: Prepared = side.call("prepare", own)
        side.version.user_code, self._setups[side] = prepared.header["user_code"], prepared.setup
        return prepared

    def restart(self) -> None:
        """Restart the processes of both versions.

        Call `open` afterwards to create the envs again.
        """
        for side in self.both:
            side.drain()
            side.stop()
        for side in self.both:
            side.launch()
        for side in self.both:
            side.call("restore", self._setups[side])

    def call(self, method: str, *arguments: object) -> list[Any]:
        """Call a `Side` method in both versions' processes at once, and return both results."""
        for side in self.both:
            side.drain()
            side.send(method, *arguments)
        return [side.receive() for side in self.both]

    def open(self, workload: Workload) -> float:
        """Create both versions' envs, and return the seconds that this took."""
        began = time.monotonic()
        # Close both first, because one side's new {index} may be the other side's old one.
        self.call("close")
        for number, side in enumerate(self.both):
            side.send("open", workload, number * workload.envs)
        for side in self.both:
            side.receive()
        return time.monotonic() - began

    def warmed_up(self, workload: Workload, paced: bool) -> Turns | ConcurrentPairs:
        """Open a workload in both versions, warm it up, and return the timer of its pairs."""
        idle = self.open(workload)
        takes = [partial(side.call, "take") for side in self.both]
        pairs = ConcurrentPairs(self.both, idle) if paced else Turns(takes, workload.envs)
        pairs.warm_up()
        return pairs


@contextmanager
def started(base: str, new: str) -> Iterator[Sides]:
    """Check out both versions, each a git reference or a folder, and start their processes."""
    progress, core = ProgressLog(), current_cpu()
    with scratch_folder() as scratch, ExitStack() as stack:
        names = {"BASE": base, "NEW": new}
        checkouts = [
            check_out(n, f"--{title.lower()}", scratch / title) for title, n in names.items()
        ]
        packages, remotes = installed_packages(checkouts), []
        for title, own, other in zip(names, checkouts, checkouts[::-1], strict=True):
            sandbox = Sandbox(own, other, packages, scratch / f"{title}-imports")
            remotes.append(side := Remote(title, names[title], sandbox, core, progress))
            stack.callback(side.stop)
            side.launch()
        yield Sides(remotes[0], remotes[1], progress)
