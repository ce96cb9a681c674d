"""Lists the envs that were seen in a run, for its result."""

from collections import defaultdict

from rollbench.bench.commands.measure.counts import Stream
from rollbench.bench.commands.measure.cycles import Choice, copies_in
from rollbench.bench.commands.measure.inside.layout import STEPS
from rollbench.bench.commands.measure.roles import Roles
from rollbench.results.measure import Role, SeenEnv


def envs_seen(roles: Roles, choice: Choice | None) -> list[SeenEnv]:
    """Make an entry for each class of env, process and role. Those in the rate come first."""
    groups: dict[tuple[str, str, int, Role], list[Stream]] = defaultdict(list)
    in_rate = {
        (each.process, each.instance) for each in roles.having("training") if _within(each, choice)
    }
    for stream, role in roles.of.items():
        if choice and role == "training" and (stream.process, stream.instance) not in in_rate:
            role = "outside the window"
        groups[stream.name, stream.env_class, stream.process, role].append(stream)
    seen = [
        SeenEnv(
            name=name,
            env_class=env_class,
            copies=copies_in(streams),
            process=process,
            steps=sum(each.steps for each in streams),
            window_steps=sum(_within(each, choice) for each in streams),
            role=role,
            in_rate=choice is not None and role == "training",
        )
        for (name, env_class, process, role), streams in groups.items()
    ]
    return sorted(seen, key=lambda each: not each.in_rate)


def _within(stream: Stream, choice: Choice | None) -> int:
    """Count a stream's steps in the window."""
    if choice is None:
        return 0
    elapsed = stream.times - choice.began
    return int(stream.rows[(elapsed >= 0) & (elapsed < choice.span.seconds), STEPS].sum())
