"""Names a point's bottleneck from where each role's time went. docs/method.md gives the rules."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from statistics import median

from rollbench.analysis.summary import usage_by_role
from rollbench.config.settings import Settings
from rollbench.core.metrics.measurements import machines
from rollbench.core.metrics.timers import Usage
from rollbench.core.options.learning import OnPolicyOptions
from rollbench.results.common import RoleName
from rollbench.results.figures import configuration, counted, duration, times
from rollbench.results.sweep import Bottleneck, Point, Verdict
from rollbench.runtime.roles import INFERENCE, ROLES

_SATURATED = 0.8  # a role that is busy for this share of the time has no slack worth using
_HELD_BACK = 0.2  # a role is held back if it waits, or lacks a core, for this share of the time
_COSTLY_RESETS = 0.2  # resets are mentioned from this share of the actors' working time
_SLOWED = 1.3  # an env is slowed if its step takes this many times as long as at the fewest actors
_WORTH_UNLOCKING = 1.3  # --step-ready is advised if it could multiply the rate by this much
_WITH_RESETS = ("env", "straggler", "cpu", "policy_lag")

Judgement = tuple[Bottleneck | RoleName, Verdict]


def judge(
    point: Point, settings: Settings, fewest: Point | None = None, failed: Sequence[Point] = ()
) -> Judgement:
    """Name a point's bottleneck, with the evidence for it and advice on what to change.

    `fewest` is the point with the fewest actors and the same envs per actor. `failed` lists the
    sweep's failed points, so that the advice does not lead to one of them.
    """
    bottleneck, verdict = _limit(point, settings, fewest)
    straggler = _straggler(point, settings)
    if straggler and bottleneck == "env":
        bottleneck, verdict = straggler
    elif straggler and bottleneck == "cpu":
        verdict.advice += f" The envs' steps are uneven too. {straggler[1].advice}"
    if point.sizing and point.sizing.env_device and bottleneck == "env":
        verdict.advice = (
            "Raise --envs-per-actor, until the rate levels off."
            if point.sizing.env_device != "cpu"
            else "Raise --envs-per-actor, until the rate levels off. Then add actors, with a core "
            "for each, or give the simulator a GPU."
        )
    copies = point.actors * point.envs_per_actor
    larger = [each for each in failed if each.actors * each.envs_per_actor > copies]
    if larger and bottleneck in ("env", "inference"):  # the advice would be more copies
        verdict.advice = (
            f"More env copies would help, but {configuration(larger[0])} failed: fix that first."
        )
    if bottleneck in _WITH_RESETS and (point.reset_share or 0) >= _COSTLY_RESETS:
        every = f", one in {point.episode_length:,.0f} steps" if point.episode_length else ""
        verdict.evidence += f" Resets take {point.reset_share:.0%} of the actors' work{every}."
        verdict.advice += " Cheaper resets or longer episodes would help too" + (
            "." if settings.checkpoint else "; --checkpoint measures a trained policy's episodes."
        )
    return bottleneck, verdict


def _limit(point: Point, settings: Settings, fewest: Point | None) -> Judgement:
    roles = usage_by_role(point.repeats)
    actors, replay, learner = roles["actors"], roles["replay"], roles["learner"]
    if settings.backend == "serial":
        return _in_one_process(point, actors, replay, learner)

    waiting, busy = actors.share("blocked"), learner.busy / learner.seconds
    if saturated := _saturated_server(point, roles, settings):
        return saturated
    if point.oversubscribed and (
        busy < _SATURATED or waiting < _HELD_BACK or learner.starved >= _HELD_BACK * learner.busy
    ):
        return _cpu(point, actors, learner)
    if busy >= _SATURATED:
        if learner.share("transport") > learner.share("update"):
            return _transport(f"the learner spends {learner.share('transport'):.0%} of its time")
        evidence = f"busy {busy:.0%} of the time, while actors wait {waiting:.0%}"
        return _learner(point, evidence)
    options = settings.algorithm_options
    if waiting >= _HELD_BACK and isinstance(options, OnPolicyOptions):
        return "policy_lag", Verdict(
            evidence=f"The policy-lag bound is the limit: actors wait {waiting:.0%} of the time "
            f"for new weights, yet the learner waits {1 - busy:.0%} for samples.",
            advice=f"Raise --max-policy-lag above {options.max_policy_lag}, so that collection "
            "and learning overlap more.",
        )
    bottleneck, verdict = _actors(
        actors, actors.seconds, f", while the learner waits {1 - busy:.0%}"
    )
    in_turn = point.envs_per_actor > 1 and point.copies is None and actors.cpu < actors.busy / 2
    if bottleneck == "env" and in_turn and settings.vectorization == "sync":
        verdict.advice += " --vectorization threads would let an actor's envs wait at once."
    if bottleneck == "inference":
        in_actors = point.sizing is None or point.sizing.inference == "actor"
        if in_actors and settings.network and INFERENCE.name not in roles:
            verdict.advice += " With many actors or a GPU, --inference central batches them all."
    if bottleneck == "env" and fewest:
        verdict = _sharing(verdict, point, fewest)
    return bottleneck, verdict


def _straggler(point: Point, settings: Settings) -> Judgement | None:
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
    return "straggler", Verdict(
        evidence=f"Stragglers are the limit: envs that are ready wait for slower ones for "
        f"{copies.straggling:.0%} of the actors' working time. A step takes "
        f"{duration(copies.step_median)} at the median, {duration(copies.step_p99)} at the 99th "
        f"percentile and {duration(copies.step_slowest)} at most.",
        advice=f"Act on those that are ready, with --step-ready {settings.step_ready / 4:g}: "
        f"expect up to {times(gain)} the rate.",
    )


def _sharing(verdict: Verdict, point: Point, fewest: Point) -> Verdict:
    """Change the advice for an env-bound point if the env's steps slow down as actors are added."""
    alone, now = (usage_by_role(each.repeats)["actors"] for each in (fewest, point))
    growth = now.working("env_step", "reset") / alone.working("env_step", "reset")
    if growth < _SLOWED or now.cpu > now.busy / 2:  # computing is slower on a busy machine, too
        return verdict
    return Verdict(
        evidence=f"{verdict.evidence} Its copies slow each other down: a step takes "
        f"{times(growth)} as long as with {counted(fewest.actors, 'actor')}.",
        advice="Find what they share, such as a server, a lock or a disk, and relieve that.",
    )


def _in_one_process(point: Point, actors: Usage, replay: Usage, learner: Usage) -> Judgement:
    """Judge a serial run, whose bottleneck is simply the stage that takes the most time."""
    total = actors.busy + replay.busy + learner.busy
    most = max(learner.busy, replay.busy, *_actor_costs(actors).values())
    if most == learner.busy:
        return _learner(point, f"it takes {most / total:.0%} of the time")
    if most == replay.busy:
        return "replay", Verdict(
            evidence=f"The replay is the limit: it takes {most / total:.0%} of the time.",
            advice="Make observations smaller, or draw fewer rows per sample.",
        )
    bottleneck, verdict = _actors(actors, total, "")
    return bottleneck, Verdict(evidence=verdict.evidence, advice="Try --backend ray.")


def _actor_costs(actors: Usage) -> dict[Bottleneck, float]:
    return {
        "env": actors.share("env_step", "reset") * actors.seconds,
        "inference": actors.share("inference") * actors.seconds,
        "transport": actors.share("transport") * actors.seconds,
    }


def _actors(actors: Usage, seconds: float, meanwhile: str) -> Judgement:
    costs = _actor_costs(actors)
    bottleneck = max(costs, key=costs.__getitem__)
    spend = f"actors spend {costs[bottleneck] / seconds:.0%} of the time"
    if bottleneck == "transport":
        return _transport(spend, meanwhile)
    if bottleneck == "inference":
        return "inference", Verdict(
            evidence=f"Inference is the limit: {spend} choosing actions{meanwhile}.",
            advice="Raise --envs-per-actor, so that each forward pass serves more envs.",
        )
    mostly_idle = actors.cpu < actors.busy / 2
    return "env", Verdict(
        evidence=f"The environment is the limit: {spend} in it{meanwhile}.",
        advice="Add actors: the env mostly waits, so they need no core each."
        if mostly_idle
        else "Add actors, with a core for each.",
    )


def _transport(spend: str, meanwhile: str = "") -> Judgement:
    return "transport", Verdict(
        evidence=f"Transport is the limit: {spend} sending and receiving{meanwhile}.",
        advice="Put more samples in each message, by raising --rollout-length or --batch-size; "
        "if messages are large already, make observations smaller.",
    )


def _saturated_server(
    point: Point, roles: Mapping[str, Usage], settings: Settings
) -> Judgement | None:
    """Blame the busiest role that actors wait for, if it is full and busier than the learner."""
    training = roles["learner"].share("update")
    servers = [
        (role.busy_seconds(usage) / usage.seconds, role, role.advice)
        for role in ROLES
        if role.advice
        and (usage := roles.get(role.name))
        and roles["actors"].share(*role.waited_for_in) >= _HELD_BACK
        # A role that is slow because it waits for a core shows that the machine is the limit.
        and not (point.oversubscribed and usage.starved >= _HELD_BACK * usage.busy > 0)
    ]
    if not servers:
        return None
    busy, role, advice = max(servers, key=itemgetter(0))
    if busy < _SATURATED or busy <= training:
        return None
    return role.name, Verdict(
        evidence=f"The {role.noun} is the limit: busy {busy:.0%} of the time, while the learner "
        f"trains for {training:.0%}.",
        advice=_inference_on_gpu(settings)
        if role is INFERENCE and _on_gpu(point)
        else advice(settings.algorithm_options, roles[role.name]),
    )


def _inference_on_gpu(settings: Settings) -> str:
    exact = settings.precision == "float32" and not settings.tf32
    return (
        "It is on a GPU already. Raise --envs-per-actor, so that its batches are larger, or use "
        f"{'--tf32 or ' if exact else ''}a smaller network."
    )


def _on_gpu(point: Point) -> bool:
    """Return whether the learner, and so any inference server, ran on a GPU.

    `gpu_utilization` cannot tell, because it is not measured for a user's algorithm.
    """
    return point.repeats[-1].device.device == "cuda"


def _learner(point: Point, evidence: str) -> Judgement:
    if not _on_gpu(point):
        advice = "Give the learner a GPU (--device cuda); more actors will not help."
    else:
        advice = "Give the GPU fewer, larger steps, and check with --target-return that it learns."
    return "learner", Verdict(evidence=f"The learner is the limit: {evidence}.", advice=advice)


def _cpu(point: Point, actors: Usage, learner: Usage) -> Judgement:
    busiest = [repeat.busiest_host for repeat in point.repeats]
    used, host = median(each.cores_used for each in busiest), busiest[-1]
    alone = host.usable_cores == sum(
        each.usable_cores for each in machines(point.repeats[-1].hosts)
    )
    where = "This machine" if alone else f"The host {host.address}"
    queued = ""
    if actors.starved:
        queued = (
            f"; actors queue for a core for {actors.starved / actors.busy:.0%} of their working "
            f"time, and the learner for {learner.starved / learner.busy:.0%}"
        )
    advice = "Use more cores; --forecast with --forecast-cores estimates what they would buy."
    ours = median(Usage.total(r.roles.values()).cpu / r.seconds for r in point.repeats)
    if alone and 0 < ours < used / 2:
        advice = (
            f"Only {ours:.1f} of that is rollbench's own processes. If the rest is not the env's "
            f"servers, measure again on a quiet machine. Otherwise {advice[0].lower()}{advice[1:]}"
        )
    return "cpu", Verdict(
        evidence=f"{where} is out of cores: {min(used, host.usable_cores):.1f} of "
        f"{host.usable_cores:g} are in use{queued}.",
        advice=advice,
    )
