"""Drive a Stable-Baselines3 model's own training loop, with a hook between its updates."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from output import emit
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from window import Window

PACKAGES = ("stable-baselines3", "torch", "gymnasium")


class _BetweenUpdates(BaseCallback):
    def __init__(self, finished: Callable[[], bool]) -> None:
        super().__init__()
        self._finished = finished
        self._going = True

    def _on_rollout_start(self) -> None:
        self._going = not self._finished()

    def _on_step(self) -> bool:
        return self._going


def configure_torch(threads: int) -> None:
    torch.set_num_threads(threads)
    torch.distributions.Distribution.set_default_validate_args(False)


def learn_until(model: BaseAlgorithm, finished: Callable[[], bool]) -> None:
    """Train without logging. `finished` is asked before each rollout, so after each update."""
    model.set_logger(Logger(folder=None, output_formats=[]))
    model.learn(sys.maxsize, callback=_BetweenUpdates(finished), log_interval=None)


def measure(model: BaseAlgorithm, window: Window) -> None:
    def finished() -> bool:
        window.boundary()
        return window.closed

    learn_until(model, finished)


def run_with_threads(
    description: str,
    build: Callable[[], Any],
    counters: Callable[[Any], dict[str, int]],
    verify: Callable[[Any, Window], dict[str, object]],
) -> None:
    """Parse the arguments, measure and print, for a peer set only by duration and thread count."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--seconds", type=float, default=10.0, help="the minimum time to measure for"
    )
    parser.add_argument("--threads", type=int, default=1, help="the number of torch threads")
    args = parser.parse_args()

    configure_torch(args.threads)
    model = build()
    window = Window(args.seconds, partial(counters, model))
    measure(model, window)
    emit({**window.figures(), "work": verify(model, window)}, PACKAGES)
