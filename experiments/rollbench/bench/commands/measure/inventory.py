"""Lists the envs that a measured command stepped, for the report's table "Envs seen"."""

from collections import defaultdict

from rollbench.bench.commands.measure.counts import Stream
from rollbench.bench.commands.measure.cycles import WindowChoice, copies_in
from rollbench.bench.commands.measure.inside.layout import STEPS
from rollbench.bench.commands.measure.roles import StreamRoles
from rollbench.results.measure import EnvPurpose, SeenEnv


def envs_seen(roles: StreamRoles, choice: WindowChoice | None) -> list[SeenEnv]:
    """Return one entry for each combination of env class, process and purpose, such as training.

    The envs whose steps count toward the reported rate come first.
    """
    groups: dict[tuple[str, str, int, EnvPurpose], list[Stream]] = defaultdict(list)
    in_rate = {
        (each.process, each.instance)
        for each in roles.having("training")
        if _steps_in_window(each, choice)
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
            window_steps=sum(_steps_in_window(each, choice) for each in streams),
            role=role,
            in_rate=choice is not None and role == "training",
        )
        for (name, env_class, process, role), streams in groups.items()
    ]
    return sorted(seen, key=lambda each: not each.in_rate)


def _steps_in_window(stream: Stream, choice: WindowChoice | None) -> int:
    if choice is None:
        return 0
    elapsed = stream.times - choice.began
    return int(stream.rows[(elapsed >= 0) & (elapsed < choice.window.seconds), STEPS].sum())
