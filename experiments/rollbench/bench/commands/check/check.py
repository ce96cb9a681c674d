"""Examines an environment."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, cast

from rollbench.actors.envs.environment import Environment
from rollbench.actors.envs.packing import UnexpectedMask
from rollbench.actors.envs.source import EnvSource
from rollbench.actors.inspection.describing import gym_spaces_of
from rollbench.actors.inspection.trying_out import EnvRefused
from rollbench.actors.stepping.driver import close_warning
from rollbench.algorithms.registry import ALGORITHMS
from rollbench.bench import machine
from rollbench.bench.commands.check import planning
from rollbench.bench.commands.check.structure import describe
from rollbench.bench.commands.check.trials import InspectedPlay
from rollbench.bench.commands.check.watching import WatchedSource
from rollbench.bench.harness import first_look, paths
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput, Crashed, Hung, Misfit, reporting_crashes
from rollbench.core.process.watchdog import Watchdog
from rollbench.results.checkup import Checkup, Cost, Finding, Fit, Kind
from rollbench.results.common import Machine

_LONGEST = 20  # times --step-timeout, for all of it


def check(env: str, **options: Any) -> Checkup:
    """Raises `BadInput` if the env cannot be created. Whatever else is wrong is a finding."""
    settings, host = Settings.parse({"env": env, **options}), machine.describe()
    work = partial(_check, settings, host)
    return first_look.examine(paths.located(settings), work, _LONGEST, _found_missing_file)


def _found_missing_file(checkup: Checkup) -> bool:
    return any(finding.missing_file for finding in checkup.findings)


def _check(settings: Settings, host: Machine, source: EnvSource) -> Checkup:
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
        with suppress(BadInput):  # the refusal comes again
            observations, actions = gym_spaces_of(env)
            checkup.observations = describe(observations, "obs")
            checkup.actions = describe(actions, "action")

    try:
        environment = first_look.described(settings, WatchedSource.of(source, note_spaces))
    except BadInput as refusal:
        if not made:
            raise
        if isinstance(refusal, EnvRefused):
            checkup.findings.append(_error("crash", str(refusal)))
            return checkup
        checkup.fits = [Fit(algo=algo, refusal=str(refusal)) for algo in ALGORITHMS]
        checkup.findings.append(_error("unsupported", "No algorithm fits.", refusal.missing_file))
        return checkup
    environment = replace(environment, source=source)
    settings = first_look.with_env_defaults(settings, environment)
    checkup.vectorization, checkup.agents = environment.vectorization, environment.agents
    checkup.turn_based = environment.turn_based
    environment = _step(settings, environment, checkup)
    checkup.masked = environment.spaces.masked
    checkup.fits = [planning.fit(settings, algo, environment, host) for algo in ALGORITHMS]
    if all(fit.refusal for fit in checkup.fits):
        checkup.findings.insert(0, _error("unsupported", "No algorithm fits."))
    for warning in environment.warnings:
        closing = environment.close_error and warning == close_warning(environment.close_error)
        kind: Kind = "close" if closing else "autoreset"
        checkup.findings.append(Finding(severity="warning", kind=kind, message=warning))
    if checkup.works:
        checkup.next_command = planning.next_command(settings, environment, checkup.cost, host)
    return checkup


def _step(settings: Settings, environment: Environment, checkup: Checkup) -> Environment:
    """Fills in the cost and the findings, and returns the environment as a run would see it.

    The trial comes before a run's own first look, since it can say more of what goes wrong.
    """
    native, timeout = environment.vectorization == "native", settings.step_timeout
    checkup.cost = Cost(envs=settings.envs_per_actor[0] if native else 1, construction=0.0)
    trial = InspectedPlay(environment, checkup.cost, settings.seed, settings.seconds)
    findings: list[Finding] = []
    with _noting_breaks(trial, findings), Watchdog(timeout) as watchdog:
        with watchdog.building(1):
            trial.make()
        with watchdog.stepping(lambda: trial.when):
            trial.time_and_inspect()
    _close(trial, timeout, findings)
    if trial.saw_mask or not findings:
        try:
            environment = first_look.tried_out(settings, environment)
        except EnvRefused as error:
            findings.append(_error(cast(Kind, error.kind), str(error), error.missing_file))
        if trial.saw_mask and environment.spaces.masked:
            return _step(settings, environment, checkup)
    if not findings:
        with _noting_breaks(trial, findings), Watchdog(timeout) as watchdog:
            with watchdog.stepping(lambda: trial.when):
                difference = trial.first_difference(
                    first_look.shares_process(settings, environment)
                )
            checkup.seeding_repeats = difference is None
            findings += [_seeding(difference)] if difference else []
        _close(trial, timeout, findings)
    checkup.findings += trial.findings + findings
    return environment


def _close(trial: InspectedPlay, timeout: float, findings: list[Finding]) -> None:
    trial.when = "in close()"
    with _noting_breaks(trial, findings), Watchdog(timeout) as watchdog:
        watchdog.close(trial.closing.close, 2)


@contextmanager
def _noting_breaks(trial: InspectedPlay, findings: list[Finding]) -> Iterator[None]:
    try:
        with reporting_crashes("the env"):
            yield
    except Misfit as error:
        trial.saw_mask |= isinstance(error, UnexpectedMask)
        findings.append(_error("structure", f"{trial.when.capitalize()}: {error}"))
    except Crashed as error:
        message = f"The env broke {trial.when}:\n{error.details}"
        findings.append(_error("crash", message, error.missing_file))
    except Hung as error:
        findings.append(_error("crash", f"The env hung {trial.when}: {error}"))


def _error(kind: Kind, message: str, missing_file: bool = False) -> Finding:
    return Finding(severity="error", kind=kind, message=message, missing_file=missing_file)


def _seeding(difference: str) -> Finding:
    message = (
        f"Two plays with one seed and the same actions differ {difference}, so runs will not "
        "repeat. Call super().reset(seed=seed), draw only from self.np_random, and keep no state "
        "in a class or a module."
    )
    return Finding(severity="warning", kind="seeding", message=message)
