"""Runs `ab`: starts both sides, takes pairs until the answer is clear, and profiles a change."""

import logging
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from rollbench.analysis import paired
from rollbench.analysis.comparison import check_threshold
from rollbench.bench import paths
from rollbench.bench.paired.checkouts import Checkout, check_out
from rollbench.bench.paired.side import Side
from rollbench.bench.paired.turns import Turns
from rollbench.bench.recording import Folder, Recording
from rollbench.config.ab_settings import AbSettings
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput, RunFailed
from rollbench.core.isolation import Subprocess
from rollbench.results.ab import AbResult, Version
from rollbench.results.figures import counted

log = logging.getLogger("rollbench")

_PAIR_SECONDS = 0.3  # the least, for both sides together
_MOST_PAIRS, _LEAST_PAIRS = 1000, 10  # that the budget is divided into
_LEAST_SECONDS = 3.0  # before stopping, so that a cost that recurs now and then is seen
_LAUNCHES = 2  # and one more if they differ
_PROFILE_SECONDS = 4.0
_IGNORED_FILES = (
    "\nA copy from git lacks ignored files and submodules. If it needs them, give a folder instead."
)
_SLOW_STEP = 5e-4  # seconds; from here on, inference costs little even for one env


def ab(
    env: str,
    *,
    base: str,
    new: str = ".",
    threshold: float = 0.05,
    out: Folder = None,
    **settings: Any,
) -> AbResult:
    """Measure two versions of the user's code, each a git reference or a folder.

    `settings` are `scope`, `budget` and those of one point of a sweep. If NEW breaks, the result
    says that it failed. If BASE does, this raises `BadInput`.
    """
    check_threshold(threshold)
    given = {name: value for name, value in settings.items() if value is not None}
    own = AbSettings.parse({name: given.pop(name, None) for name in AbSettings.model_fields})
    one_process = {"actors": 1, "backend": "serial", "baseline": False}
    parsed = Settings.parse({"env": env, **given, **one_process})
    parsed.require_one_point("ab")
    recording = Recording(out)
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="rollbench-ab-"))
        sides = [
            _Remote(title, name, check_out(name, f"--{title.lower()}", Path(scratch, title)))
            for title, name in (("BASE", str(base)), ("NEW", str(new)))
        ]
        core = psutil.Process().cpu_num()
        for side in sides:
            stack.enter_context(side.started(parsed, core))
        return _Ab(sides, parsed, own, "envs_per_actor" in given).run(threshold, recording)


@contextmanager
def _same_hashes() -> Iterator[None]:
    """For new processes. The order of a set of strings, and so an env's work, depends on them."""
    with ExitStack() as stack:
        if "PYTHONHASHSEED" not in os.environ:
            os.environ["PYTHONHASHSEED"] = "0"
            stack.callback(os.environ.pop, "PYTHONHASHSEED")
        yield


class _SideFailed(RunFailed):
    def __init__(self, side: "_Remote", cause: str) -> None:
        super().__init__(f"{side.title} ({side.version.name}) cannot be measured: {cause}")
        self.side, self.cause = side, cause


class _Remote:
    """The driver's end of a `Side`."""

    def __init__(self, title: str, name: str, checkout: Checkout) -> None:
        self.title, self._checkout = title, checkout
        self.version = Version(name=name, commit=checkout.commit)
        self._idle = False

    @contextmanager
    def started(self, settings: Settings, core: int) -> Iterator[None]:
        shared = {"checkpoint": paths.located(settings).checkpoint}  # data, and no side's code
        self._build = partial(Side, self._checkout, settings.model_copy(update=shared), core)
        self.launch()
        try:
            yield
        finally:
            self.stop()

    def launch(self) -> None:
        with _same_hashes():
            self._process = Subprocess("the env", self._build)
        self._process.begin()

    def stop(self) -> None:
        if self._idle:
            with suppress(_SideFailed):
                self.call("close")
        self._process.stop()
        self._idle = False

    def prepare(self) -> dict[str, Any]:
        self.receive()
        header: dict[str, Any] = self.call("prepare")
        self.version.user_code = header["user_code"]
        return header

    def call(self, method: str, *arguments: object) -> Any:
        self.send(method, *arguments)
        return self.receive()

    def send(self, method: str, *arguments: object) -> None:
        self._idle = False
        self._process.send(method, *arguments)

    def receive(self) -> Any:
        try:
            reply = self._process.receive()
        except (BadInput, RunFailed) as error:
            self._idle = True
            missing = self._checkout.copied and "No such file" in str(error)
            raise _SideFailed(self, f"{error}{_IGNORED_FILES * missing}") from None
        self._idle = True
        return reply


class _Ab:
    def __init__(
        self, sides: list[_Remote], settings: Settings, own: AbSettings, envs_given: bool
    ) -> None:
        self._sides, self._settings, self._own = sides, settings, own
        self._envs_given = envs_given
        self._began = time.monotonic()
        self._least = max(_PAIR_SECONDS, own.budget / _MOST_PAIRS)
        self._most = max(2 * self._least, own.budget / _LEAST_PAIRS)

    def run(self, threshold: float, recording: Recording) -> AbResult:
        base, new = self._sides
        try:
            header = base.prepare()
            header["machine"].commit = new.version.commit
            self._result = result = AbResult(
                base=base.version, new=new.version, threshold=threshold, **dict(self._own), **header
            )
            with recording.keeping(result):
                try:
                    self._compare()
                except _SideFailed as error:
                    if error.side is base:
                        raise
                    result.change, result.new.error = "failed", error.cause
        except _SideFailed as error:
            raise BadInput(str(error)) from None
        return result

    def _compare(self) -> None:
        result, header = self._result, self._sides[1].prepare()
        result.user_code = header["user_code"]
        result.config |= self._settings.model_dump(mode="json", include=set(paths.PATH_SETTINGS))
        result.warnings = list(dict.fromkeys(result.warnings + header["warnings"]))
        turns = self._open()
        result.startup_seconds = time.monotonic() - self._began
        turns = self._measure(turns)
        if paired.has_changed(result):
            self._profile(turns)
        elif result.base.user_code == result.new.user_code:
            result.warnings.append("Both sides loaded the same Python files.")

    def _open(self) -> Turns:
        """A slow env runs as one copy, whose episodes end sooner than those of several."""
        config, (envs,) = self._result.config, self._settings.envs_per_actor
        if self._own.scope == "env" and config["vectorization"] == "sync" and not self._envs_given:
            turns = self._turns(1)
            if turns.warm_up() >= _SLOW_STEP:
                config["envs_per_actor"] = [1]
                return turns
            for side in self._sides:
                side.call("close")
        turns = self._turns(envs)
        turns.warm_up()
        return turns

    def _turns(self, envs: int) -> Turns:
        self._envs = envs
        for number, side in enumerate(self._sides):
            side.send("open", self._own.scope, envs, number * envs)
        for side in self._sides:
            side.receive()
        return Turns([partial(side.call, "take") for side in self._sides], envs)

    def _measure(self, turns: Turns) -> Turns:
        """Returns those of the last launch."""
        result, began = self._result, time.monotonic()
        relaunching = (result.startup_seconds or 0) + _LEAST_SECONDS  # the least that it takes
        for launch in range(_LAUNCHES + 1):
            if launch:
                turns = self._launched_again()
            self._take_pairs(turns, launch, began, relaunching)
            wanted = launch + 1 < _LAUNCHES or paired.launches_differ(result)
            if not wanted or result.seconds + relaunching > result.budget:
                break
        if paired.launches_differ(result):
            result.warnings.append(
                "New processes gave another ratio than the first. Raise --budget."
            )
        elif not result.pairs[-1].launch:
            result.warnings.append(
                "There was no time to confirm this in new processes. Raise --budget."
            )
        self._warn_of_cuts()
        return turns

    def _launched_again(self) -> Turns:
        for side in self._sides:
            side.stop()
            side.launch()
        for side in self._sides:
            side.prepare()
        turns = self._turns(self._envs)
        turns.warm_up()
        return turns

    def _take_pairs(self, turns: Turns, launch: int, began: float, relaunching: float) -> None:
        result, start = self._result, time.monotonic()
        may_relaunch = not launch and 2 * relaunching < result.budget
        turns.pair(self._least, self._most)  # the first episodes may be unlike the rest
        while True:
            pair = turns.pair(self._least, self._most)
            pair.launch = launch
            result.pairs.append(pair)
            result.seconds = time.monotonic() - began
            paired.conclude(result)
            log.debug("%s: NEW ÷ BASE is %.3f", counted(len(result.pairs), "pair"), result.ratio)
            if result.seconds >= (result.budget - relaunching * may_relaunch) / (1 + may_relaunch):
                return
            if pair.whole and time.monotonic() - start >= _LEAST_SECONDS:
                enough = paired.latest_launch_is_enough(result)
                differ = launch < _LAUNCHES and paired.launches_differ(result)
                if enough and (may_relaunch or differ or paired.is_clear(result)):
                    return

    def _warn_of_cuts(self) -> None:
        result = self._result
        if cut := sum(not pair.whole for pair in result.pairs):
            result.warnings.append(
                f"{cut} of {counted(len(result.pairs), 'pair')} ended before an episode did, so "
                "resets may count for too little. Raise --budget, or lower --envs-per-actor."
            )

    def _profile(self, turns: Turns) -> None:
        log.info("Profiling both sides")
        least = min(_PROFILE_SECONDS, self._most)
        try:
            for side in self._sides:
                side.call("start_profile")
            pair = turns.pair(least, least + self._most)
            found = [side.call("functions") for side in self._sides]
        except _SideFailed as error:  # the env may have a use of its own for the sampler's signal
            self._result.warnings.append(f"There is no profile: {error.cause.splitlines()[-1]}")
            return
        for side, spent, effort in zip(self._sides, found, (pair.base, pair.new), strict=True):
            side.version.functions = {name: each / effort.samples for name, each in spent.items()}
