"""Examines an environment."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from rollbench.actors.probe import Environment, probe
from rollbench.actors.source import EnvSource
from rollbench.bench import machine
from rollbench.bench.checking import planning
from rollbench.bench.checking.result import Checkup, Cost, Finding, Fit
from rollbench.bench.checking.structure import Mismatch, describe
from rollbench.bench.checking.subject import Subject
from rollbench.bench.checking.trials import Trial
from rollbench.bench.checking.watchdog import watchdog
from rollbench.core.errors import BadInput, Crashed
from rollbench.core.settings import Settings
from rollbench.runtime.interface import explained

log = logging.getLogger("rollbench")


def check(env: str, **options: Any) -> Checkup:
    """Raises `BadInput` if the env cannot be created. Whatever else is wrong is a finding."""
    settings, host = Settings.parse({"env": env, **options}), machine.describe()
    findings: list[Finding] = []
    environment: Environment | None = None
    try:
        environment = probe(settings.env, settings.env_kwargs, settings.vectorization)
        fits = [planning.fit(settings, algo, environment, host) for algo in planning.ALGOS]
    except BadInput as error:
        refusal = error  # for its spaces, and then it can still be examined, or for not starting
        fits = [Fit(algo=algo, refusal=str(error)) for algo in planning.ALGOS]
    if all(fit.refusal for fit in fits):
        findings.append(Finding(severity="error", kind="unsupported", message="No algorithm fits."))

    try:
        source = environment.source if environment else EnvSource.resolve(env, settings.env_kwargs)
        native = settings.vectorization == "native" or (
            settings.vectorization == "auto" and source.has_native
        )
        began = time.perf_counter()
        subject = Subject(source, native, environment.spaces if environment else None)
    except Exception as error:
        if environment is None:
            raise refusal from None
        raise BadInput(f"cannot create {env} again: {type(error).__name__}: {error}") from error
    cost = Cost(envs=subject.envs, construction=time.perf_counter() - began)

    with watchdog(settings.step_timeout) as alive:
        trial = Trial(subject, cost, settings.seed, settings.seconds, alive)
        repeats = _step(trial, subject, lambda: Subject(source, native), findings)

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
    trial: Trial, subject: Subject, twin: Callable[[], Subject], findings: list[Finding]
) -> bool | None:
    """Whether seeding repeats, or None if the env broke before that was known."""
    repeats = None
    with _noting_breaks(trial, findings), ExitStack() as stack:
        stack.enter_context(closing(subject))
        log.debug("Stepping it")
        trial.time_and_inspect()
        log.debug("Comparing it with a second copy")
        trial.begin("when a second copy was made beside the first")
        difference = trial.first_difference(stack.enter_context(closing(twin())))
        repeats = difference is None
        if difference:
            findings.append(_seeding(difference))
        trial.begin("in close()")
    return repeats


@contextmanager
def _noting_breaks(trial: Trial, findings: list[Finding]) -> Iterator[None]:
    try:
        with explained("the env"):
            try:
                yield
            except Mismatch as error:
                message = f"{trial.when.capitalize()}: {error}."
                findings.append(Finding(severity="error", kind="structure", message=message))
    except Crashed as error:
        message = f"The env broke {trial.when}:\n" + str(error).partition("\n")[2]
        findings.append(Finding(severity="error", kind="crash", message=message))


def _seeding(difference: str) -> Finding:
    message = (
        f"Two copies with one seed and the same actions differ {difference}, so runs will not "
        "repeat. Call super().reset(seed=seed), draw only from self.np_random, and keep no state "
        "in a class or a module."
    )
    return Finding(severity="warning", kind="seeding", message=message)
