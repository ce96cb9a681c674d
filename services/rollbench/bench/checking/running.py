"""Examines an environment."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from rollbench.actors.envs.probe import Environment, probe
from rollbench.actors.envs.source import EnvSource
from rollbench.algorithms.registry import ALGORITHMS
from rollbench.bench import machine, preflight
from rollbench.bench.checking import planning
from rollbench.bench.checking.structure import Mismatch, describe
from rollbench.bench.checking.subject import Subject
from rollbench.bench.checking.trials import Trial
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput, Crashed, Hung
from rollbench.core.watchdog import Watchdog
from rollbench.results.checkup import Checkup, Cost, Finding, Fit
from rollbench.runtime.interface import reporting_crashes

log = logging.getLogger("rollbench")


def check(env: str, **options: Any) -> Checkup:
    """Raises `BadInput` if the env cannot be created. Whatever else is wrong is a finding."""
    settings, host = Settings.parse({"env": env, **options}), machine.describe()
    findings: list[Finding] = []
    environment: Environment | None = None
    with preflight.first_look(settings):
        try:
            environment = probe(settings.env, settings.env_kwargs, settings.vectorization)
        except BadInput as error:
            refusal = error  # for its spaces, so it can still be examined, or for not starting
    fits = [
        planning.fit(settings, algo, environment, host)
        if environment
        else Fit(algo=algo, refusal=str(refusal))
        for algo in ALGORITHMS
    ]
    if all(fit.refusal for fit in fits):
        findings.append(Finding(severity="error", kind="unsupported", message="No algorithm fits."))

    try:
        source = environment.source if environment else EnvSource.resolve(env, settings.env_kwargs)
        native = settings.vectorization == "native" or (
            settings.vectorization == "auto" and source.adapter().has_native
        )
        began = time.perf_counter()
        with preflight.first_look(settings):
            subject = Subject(source, native, environment.spaces if environment else None)
    except (Exception, SystemExit) as error:
        if environment is None:
            raise refusal from None
        raise BadInput(f"cannot create {env} again: {type(error).__name__}: {error}") from error
    cost = Cost(envs=subject.envs, construction=time.perf_counter() - began)

    trial = Trial(subject, cost, settings.seed, settings.seconds)
    repeats = _step(
        trial, subject, lambda: Subject(source, native), settings.step_timeout, findings
    )

    checkup = Checkup(
        env=env,
        vectorization=environment.vectorization if environment else "native" if native else "sync",
        observations=describe(subject.single_observation_space, "obs"),
        actions=describe(subject.single_action_space, "action"),
        fits=fits,
        cost=cost,
        seeding_repeats=repeats,
        findings=trial.inspector.findings + findings,
        usable_cores=host.usable_cores,
        memory_bytes=host.memory_bytes,
        gpus=host.gpus,
        next_command=None,
    )
    if environment and checkup.works:
        checkup.next_command = planning.next_command(settings, environment, cost, host)
    return checkup


def _step(
    trial: Trial,
    subject: Subject,
    twin: Callable[[], Subject],
    timeout: float,
    findings: list[Finding],
) -> bool | None:
    """Whether seeding repeats, or None if the env broke before that was known."""
    repeats = None
    with ExitStack() as envs:
        envs.enter_context(closing(subject))
        with (
            _noting_breaks(trial, findings),
            Watchdog(timeout) as watchdog,
            watchdog.stepping(lambda: trial.when),
        ):
            log.debug("Stepping it")
            trial.time_and_inspect()
            log.debug("Comparing it with a second copy")
            trial.when = "when a second copy was made beside the first"
            difference = trial.first_difference(envs.enter_context(closing(twin())))
            repeats = difference is None
            if difference:
                findings.append(_seeding(difference))
        trial.when = "in close()"
        with _noting_breaks(trial, findings), Watchdog(timeout) as watchdog:
            watchdog.close(envs.close, 2)
    return repeats


@contextmanager
def _noting_breaks(trial: Trial, findings: list[Finding]) -> Iterator[None]:
    try:
        with reporting_crashes("the env"):
            try:
                yield
            except Mismatch as error:
                message = f"{trial.when.capitalize()}: {error}."
                findings.append(Finding(severity="error", kind="structure", message=message))
    except Crashed as error:
        message = f"The env broke {trial.when}:\n" + str(error).partition("\n")[2]
        findings.append(Finding(severity="error", kind="crash", message=message))
    except Hung as error:
        message = f"The env hung {trial.when}: {error}"
        findings.append(Finding(severity="error", kind="crash", message=message))


def _seeding(difference: str) -> Finding:
    message = (
        f"Two copies with one seed and the same actions differ {difference}, so runs will not "
        "repeat. Call super().reset(seed=seed), draw only from self.np_random, and keep no state "
        "in a class or a module."
    )
    return Finding(severity="warning", kind="seeding", message=message)
