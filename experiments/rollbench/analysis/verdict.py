"""Names a point's bottleneck from where each role's time went. docs/method.md gives the rules."""

from collections.abc import Mapping
from operator import itemgetter
from statistics import median

from rollbench.analysis.summary import usage_by_role
from rollbench.config.settings import Settings
from rollbench.core.metrics.measurements import machines
from rollbench.core.metrics.survey import Survey
from rollbench.core.metrics.timers import Usage
from rollbench.core.options.learning import OnPolicyOptions
from rollbench.results.common import RoleName
from rollbench.results.figures import counted, duration, times
from rollbench.results.sweep import Bottleneck, Point, Verdict
from rollbench.runtime.roles import ROLES

_SATURATED = 0.8  # a role that is busy for this share of the time has no slack worth using
_HELD_BACK = 0.2  # a role is held back if it waits, or lacks a core, for this share of the time
_COSTLY_RESETS = 0.2  # resets are mentioned from this share of the actors' working time
_SLOWED = 1.3  # an env is slowed if its step takes this many times as long as at the fewest actors
_WORTH_UNLOCKING = 1.3  # stragglers are blamed if not waiting could multiply the rate by this much
# Threads or subprocesses are blamed if a step takes this many times as long as that of one env
# alone, unless the difference is more seconds than their overhead can explain.
_MOSTLY_OVERHEAD, _MOST_OVERHEAD_SECONDS = 2, 5e-4
_WITH_RESETS = ("env", "straggler", "cpu", "policy_lag")
_OPENINGS = {
    "straggler": "Stragglers are the limit",
    "vectorization": "The vectorization is the limit",
}

Finding = tuple[Bottleneck | RoleName, str]  # a bottleneck and the evidence for it


def judge(
    point: Point, settings: Settings, fewest: Point | None = None, survey: Survey | None = None
) -> tuple[Bottleneck | RoleName, Verdict]:
    """Name a point's bottleneck, with the evidence for it. `add_advice` fills in the advice.

    `fewest` is the point with the fewest actors and the same envs per actor.
    """
    bottleneck, evidence = _limit(point, settings, fewest)
    if stepping := _overhead(point, settings, survey) or _straggler(point, settings):
        if bottleneck == "env":
            bottleneck, evidence = stepping[0], f"{_OPENINGS[stepping[0]]}: {stepping[1]}"
        elif bottleneck == "cpu":
            evidence += f" Besides that, {stepping[1]}"
    if bottleneck in _WITH_RESETS and (point.reset_share or 0) >= _COSTLY_RESETS:
        every = f", one in {point.episode_length:,.0f} steps" if point.episode_length else ""
        evidence += f" Resets take {point.reset_share:.0%} of the actors' work{every}."
        if not settings.checkpoint:
            evidence += " A trained policy's episodes may be longer, which --checkpoint measures."
    return bottleneck, Verdict(evidence=evidence, advice="")


def _limit(point: Point, settings: Settings, fewest: Point | None) -> Finding:
    roles = usage_by_role(point.repeats)
    actors, replay, learner = roles["actors"], roles["replay"], roles["learner"]
    if settings.backend == "serial":
        return _in_one_process(actors, replay, learner)

    waiting, busy = actors.share("blocked"), learner.busy / learner.seconds
    if saturated := _saturated_server(point, roles):
        return saturated
    if point.oversubscribed and (
        busy < _SATURATED
        or waiting < _HELD_BACK
        or learner.known_starved >= _HELD_BACK * learner.busy
    ):
        return "cpu", _out_of_cores(point, actors, learner)
    if busy >= _SATURATED:
        if learner.share("transport") > learner.share("update"):
            return _transport(f"the learner spends {learner.share('transport'):.0%} of its time")
        return _learner(f"busy {busy:.0%} of the time, while actors wait {waiting:.0%}")
    if waiting >= _HELD_BACK and isinstance(settings.algorithm_options, OnPolicyOptions):
        return "policy_lag", (
            f"The policy-lag bound is the limit: actors wait {waiting:.0%} of the time for new "
            f"weights, yet the learner waits {1 - busy:.0%} for samples."
        )
    meanwhile = f", while the learner waits {1 - busy:.0%}"
    bottleneck, evidence = _actors(actors, actors.seconds, meanwhile)
    if bottleneck == "env" and fewest:
        evidence += _sharing(point, fewest)
    return bottleneck, evidence


def _overhead(point: Point, settings: Settings, survey: Survey | None) -> Finding | None:
    """Blame the threads or subprocesses that step the envs, if they cost more than the envs do."""
    if not (survey and point.sizing) or settings.vectorization not in ("threads", "async"):
        return None
    sample = usage_by_role(point.repeats)["actors"].working("env_step", "reset")
    step, alone = sample * point.sizing.columns / point.envs_per_actor, survey.sample_seconds
    if not _MOSTLY_OVERHEAD * alone <= step <= alone + _MOST_OVERHEAD_SECONDS:
        return None
    return "vectorization", (
        f"with --vectorization {settings.vectorization} an actor spends {duration(step)} on each "
        f"env's step, which takes {duration(alone)} alone."
    )


def _straggler(point: Point, settings: Settings) -> Finding | None:
    """Blame slow env copies, if not waiting for them would raise the rate by enough."""
    roles = usage_by_role(point.repeats)
    actors, learner, copies = roles["actors"], roles["learner"], point.copies
    # Threads that compute wait for the GIL, and no order of stepping changes that.
    if not copies or (settings.vectorization == "threads" and actors.cpu > actors.busy / 2):
        return None
    if settings.backend == "serial":
        gain = 1 / (1 - copies.straggling * actors.busy / sum(r.busy for r in roles.values()))
    else:
        gain = min(1 / (1 - copies.straggling), learner.seconds / learner.busy)
    if gain < _WORTH_UNLOCKING:
        return None
    return "straggler", (
        f"envs that are ready wait for slower ones for {copies.straggling:.0%} of the actors' "
        f"working time. A step takes {duration(copies.step_median)} at the median, "
        f"{duration(copies.step_p99)} at the 99th percentile and "
        f"{duration(copies.step_slowest)} at most."
    )


def _sharing(point: Point, fewest: Point) -> str:
    """Say so if the env's steps slow down as actors are added."""
    alone, now = (usage_by_role(each.repeats)["actors"] for each in (fewest, point))
    growth = now.working("env_step", "reset") / alone.working("env_step", "reset")
    if growth < _SLOWED or now.cpu > now.busy / 2:  # computing is slower on a busy machine, too
        return ""
    return (
        f" Its copies slow each other down: a step takes {times(growth)} as long as with "
        f"{counted(fewest.actors, 'actor')}. They may share a server, a lock or a disk."
    )


def _in_one_process(actors: Usage, replay: Usage, learner: Usage) -> Finding:
    """Judge a serial run, whose bottleneck is simply the stage that takes the most time."""
    total = actors.busy + replay.busy + learner.busy
    most = max(learner.busy, replay.busy, *_actor_costs(actors).values())
    if most == learner.busy:
        return _learner(f"it takes {most / total:.0%} of the time")
    if most == replay.busy:
        return "replay", f"The replay is the limit: it takes {most / total:.0%} of the time."
    return _actors(actors, total, "")


def _actor_costs(actors: Usage) -> dict[Bottleneck, float]:
    return {
        "env": actors.share("env_step", "reset") * actors.seconds,
        "inference": actors.share("inference") * actors.seconds,
        "transport": actors.share("transport") * actors.seconds,
    }


def _actors(actors: Usage, seconds: float, meanwhile: str) -> Finding:
    costs = _actor_costs(actors)
    bottleneck = max(costs, key=costs.__getitem__)
    spend = f"actors spend {costs[bottleneck] / seconds:.0%} of the time"
    if bottleneck == "transport":
        return _transport(spend, meanwhile)
    if bottleneck == "inference":
        return "inference", f"Inference is the limit: {spend} choosing actions{meanwhile}."
    return "env", f"The environment is the limit: {spend} in it{meanwhile}."


def _transport(spend: str, meanwhile: str = "") -> Finding:
    return "transport", f"Transport is the limit: {spend} sending and receiving{meanwhile}."


def _learner(evidence: str) -> Finding:
    return "learner", f"The learner is the limit: {evidence}."


def _saturated_server(point: Point, roles: Mapping[str, Usage]) -> Finding | None:
    """Blame the busiest role that actors wait for, if it is full and busier than the learner."""
    training = roles["learner"].share("update")
    servers = [
        (role.busy_seconds(usage) / usage.seconds, role)
        for role in ROLES
        if role.serves
        and (usage := roles.get(role.name))
        and roles["actors"].share(*role.waited_for_in) >= _HELD_BACK
        # A role that is slow because it waits for a core shows that the machine is the limit.
        and not (point.oversubscribed and usage.known_starved >= _HELD_BACK * usage.busy > 0)
    ]
    if not servers:
        return None
    busy, role = max(servers, key=itemgetter(0))
    if busy < _SATURATED or busy <= training:
        return None
    return role.name, (
        f"The {role.noun} is the limit: busy {busy:.0%} of the time, while the learner trains for "
        f"{training:.0%}."
    )


def _out_of_cores(point: Point, actors: Usage, learner: Usage) -> str:
    busiest = [repeat.busiest_host for repeat in point.repeats]
    used, host = median(each.cores_used for each in busiest), busiest[-1]
    alone = host.usable_cores == sum(
        each.usable_cores for each in machines(point.repeats[-1].hosts)
    )
    where = "This machine" if alone else f"The host {host.address}"
    queued = ""
    if actors.known_starved:
        queued = (
            f"; actors queue for a core for {actors.known_starved / actors.busy:.0%} of their "
            f"working time, and the learner for {learner.known_starved / learner.busy:.0%}"
        )
    evidence = (
        f"{where} is out of cores: {min(used, host.usable_cores):.1f} of {host.usable_cores:g} "
        f"are in use{queued}."
    )
    ours = median(Usage.total(r.roles.values()).cpu / r.seconds for r in point.repeats)
    if alone and 0 < ours < used / 2:
        evidence += (
            f" Only {ours:.1f} of that is rollbench's own processes. If the rest is not the env's "
            "servers, measure again on a quiet machine."
        )
    return evidence
