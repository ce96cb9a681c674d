"""Runs `check`: describes an env, steps it, and gathers the findings into a `Checkup`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from rollbench.actors.envs.environment import Environment
from rollbench.actors.envs.packing import UnexpectedMask
from rollbench.actors.envs.source import EnvSource
from rollbench.actors.inspection.describing import gym_spaces_of
from rollbench.actors.inspection.trying_out import EnvRefused
from rollbench.actors.inspection.watching import WatchedSource
from rollbench.actors.stepping.driver import close_warning
from rollbench.algorithms.registry import ALGORITHMS
from rollbench.bench import machine
from rollbench.bench.commands.check import planning
from rollbench.bench.commands.check.inspected_play import InspectedPlay
from rollbench.bench.commands.check.network import time_network
from rollbench.bench.commands.check.space_summary import summarise_space
from rollbench.bench.harness import first_look, paths
from rollbench.bench.harness.env_counts import usual_envs
from rollbench.config.settings import Settings
from rollbench.core.errors import (
    BadInput,
    Crashed,
    Hung,
    Misfit,
    reporting_crashes,
    users_traceback,
)
from rollbench.core.process.watchdog import Watchdog
from rollbench.results.checkup import Checkup, Cost, Finding, Fit, Kind
from rollbench.results.common import Machine

_MAX_STEP_TIMEOUTS = 20  # the whole check may take this many times --step-timeout
_NO_ALGORITHM = "No algorithm fits this env. The reason is listed with each algorithm."


def check(env: str, **options: Any) -> Checkup:
    """Test an env with random actions, and report its spaces, its cost and any problems.

    Raises `BadInput` if the env cannot be created. Every other problem is returned as a finding.
    """
    settings, host = Settings.parse({"env": env, **options}), machine.describe()
    work = partial(_check, settings, paths.located(settings).network, host)
    return first_look.examine(
        paths.located(settings),
        work,
        _MAX_STEP_TIMEOUTS,
        _found_missing_file,
        _working_device,
    )


def _found_missing_file(checkup: Checkup) -> bool:
    return any(finding.missing_file for finding in checkup.findings)


def _working_device(checkup: Checkup) -> str | None:
    return checkup.env_device if checkup.works else None


def _check(settings: Settings, network: str | None, host: Machine, source: EnvSource) -> Checkup:
    """Check the env in this process. `network` is the setting with its path made absolute."""
    checkup = Checkup(
        env=settings.env,
        vectorization=settings.vectorization,
        usable_cores=host.usable_cores,
        memory_bytes=host.memory_bytes,
        gpus=host.gpus,
    )
    made: list[object] = []

    def note_spaces(env: Any) -> None:
        made.append(True)
        with suppress(BadInput):  # describing the env raises the same error again
            observations, actions = gym_spaces_of(env)
            checkup.observations = summarise_space(observations, "obs")
            checkup.actions = summarise_space(actions, "action")

    try:
        environment = first_look.described(settings, WatchedSource.of(source, note_spaces))
    except BadInput as refusal:
        if not made:
            raise
        if isinstance(refusal, EnvRefused):
            checkup.findings.append(_error("crash", str(refusal), refusal.missing_file))
            return checkup
        checkup.fits = [Fit(algo=algo, refusal=str(refusal)) for algo in ALGORITHMS]
        checkup.findings.append(_error("unsupported", _NO_ALGORITHM, refusal.missing_file))
        return checkup
    environment = replace(environment, source=source)
    settings = first_look.with_env_defaults(settings, environment)
    if environment.library and "envs_per_actor" not in settings.model_fields_set:
        settings = settings.overridden({"envs_per_actor": usual_envs(settings, actors=1)})
    checkup.vectorization, checkup.agents = environment.vectorization, environment.agents
    checkup.turn_based, checkup.env_device = environment.turn_based, environment.device
    environment = _play_and_inspect(settings, environment, checkup)
    checkup.masked = environment.spaces.masked
    checkup.fits = [planning.fit(settings, algo, environment, host) for algo in ALGORITHMS]
    if all(fit.refusal for fit in checkup.fits):
        checkup.findings.insert(0, _error("unsupported", _NO_ALGORITHM))
    for warning in environment.warnings:
        closing = environment.close_error and warning == close_warning(environment.close_error)
        kind: Kind = "close" if closing else "autoreset"
        checkup.findings.append(Finding(severity="warning", kind=kind, message=warning))
    if checkup.works and network and checkup.cost.samples_per_second:
        located = settings.overridden({"network": network})
        with reporting_crashes("the network"):
            checkup.network = time_network(located, environment, checkup.cost, host)
    if checkup.works:
        checkup.next_command = planning.next_command(settings, environment, checkup, host)
    return checkup


def _play_and_inspect(
    settings: Settings, environment: Environment, checkup: Checkup
) -> Environment:
    """Add the env's cost and findings to `checkup`, and return the env as a run would see it.

    The inspected play comes before the first look's trial, because it reports errors in more
    detail.
    """
    native, timeout = environment.vectorization == "native", settings.step_timeout
    checkup.cost = Cost(envs=settings.envs_per_actor[0] if native else 1, construction=0.0)
    play = InspectedPlay(environment, checkup.cost, settings.seed, settings.seconds)
    findings: list[Finding] = []
    with _recording_failures(play, findings), Watchdog(timeout) as watchdog:
        with watchdog.building(1):
            play.make()
        with watchdog.stepping(lambda: play.when):
            play.time_and_inspect()
    _close(play, timeout, findings)
    if play.saw_mask or not findings:
        try:
            environment = first_look.tried_out(settings, environment)
        except EnvRefused as error:
            findings.append(_error(error.kind, str(error), error.missing_file))
        if play.saw_mask and environment.spaces.masked:
            return _play_and_inspect(settings, environment, checkup)
    if not findings:
        with _recording_failures(play, findings), Watchdog(timeout) as watchdog:
            with watchdog.stepping(lambda: play.when):
                difference = play.first_difference(first_look.shares_process(settings, environment))
            checkup.seeding_repeats = difference is None
            findings += [_seeding_warning(difference, environment)] if difference else []
        _close(play, timeout, findings)
    checkup.findings += play.findings + findings
    return environment


def _close(play: InspectedPlay, timeout: float, findings: list[Finding]) -> None:
    play.when = "in close()"
    with _recording_failures(play, findings), Watchdog(timeout) as watchdog:
        watchdog.close(play.closing.close, 2)


@contextmanager
def _recording_failures(play: InspectedPlay, findings: list[Finding]) -> Iterator[None]:
    """Turn a crash, a hang or an invalid value of the env within the block into a finding."""
    try:
        yield
    except Misfit as error:
        play.saw_mask |= isinstance(error, UnexpectedMask)
        findings.append(_error("structure", f"{play.when.capitalize()}: {error}"))
    except Hung as error:
        findings.append(_error("crash", f"The env hung {play.when}: {error}"))
    except BadInput:
        raise
    except (Exception, SystemExit) as error:
        crash = Crashed(f"The env broke {play.when}:", users_traceback(error))
        findings.append(_error("crash", str(crash), crash.missing_file))


def _error(kind: Kind, message: str, missing_file: bool = False) -> Finding:
    return Finding(severity="error", kind=kind, message=message, missing_file=missing_file)


def _seeding_warning(difference: str, environment: Environment) -> Finding:
    remedy = (
        "Draw the whole state again in reset(), from torch's global generator"
        if environment.library == "torch"
        else "Call super().reset(seed=seed), draw random numbers only from self.np_random"
    )
    message = (
        f"Two plays with one seed and the same actions differ {difference}, so runs will not be "
        f"reproducible. {remedy}, and keep no state in a class or a module."
    )
    return Finding(severity="warning", kind="seeding", message=message)
