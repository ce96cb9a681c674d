"""A runtime as the bench sees it, and the accounting that every runtime ends a run with."""

import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol

from rollbench.core.errors import BadInput, RunFailed
from rollbench.core.ledger import Ledger
from rollbench.core.measurements import Repeat
from rollbench.replay.hub import Received
from rollbench.runtime.job import Job
from rollbench.runtime.learning import Figures, Progress, Task

Watcher = Callable[[Progress], None]


class Runtime(Protocol):
    def run(self, job: Job, task: Task[Figures], watch: Watcher) -> Figures:
        """Run a fresh learner and table. When this returns or raises, nothing of it still runs.

        Raises `RunFailed`, after which the runtime can be used again.
        """


def account(
    figures: Figures,
    ledger: Ledger,
    sizes: Sequence[Sequence[int]],
    received: Mapping[int, Received],
    memory_bytes: dict[str, int],
) -> Figures:
    """Complete the learner's and table's `ledger` from the sizes of each actor's hand-offs."""
    for actor, sent in enumerate(sizes):
        missing = received.get(actor, Received()).missing(len(sent))
        ledger += Ledger(collected=sum(sent), lost=sum(sent[sequence] for sequence in missing))
    if not ledger.balanced:
        raise RunFailed(f"the ledger does not balance, so no figure can be trusted: {ledger}")
    if isinstance(figures, Repeat):
        return replace(figures, ledger=ledger, memory_bytes=memory_bytes)
    return replace(figures, ledger=ledger)


@contextmanager
def explained(role: str) -> Iterator[None]:
    """Turn any error, most likely the env's, into a `RunFailed` that holds its traceback."""
    try:
        yield
    except (BadInput, RunFailed):
        raise
    except Exception as error:
        raise RunFailed(f"{role} failed:\n{traceback.format_exc().rstrip()}") from error
