"""The view of what `check` found: the env's spaces, cost and problems."""

from rollbench.report.view import Message, Paragraph, StyledLine, TextTable, View, next_step
from rollbench.results.checkup import Checkup, Cost, Kind, NetworkCost
from rollbench.results.figures import ABSENT, counted, duration, figure, fixed, size

_CHECKS: dict[str, tuple[Kind, ...]] = {
    "runs without an error": ("crash",),
    "shapes and dtypes match the spaces": ("structure", "dtype"),
    "values are finite": ("not finite",),
    "values stay in the space": ("out of space",),
    "arrays are not reused": ("reused",),
    "copies are independent": ("interference",),
    "a seed repeats its steps": ("seeding",),
}


def _tables(checkup: Checkup) -> list[TextTable]:
    tables = [_spaces(checkup), _algorithms(checkup), _cost(checkup.cost), _checks(checkup)]
    return [*tables, _network(checkup.network)] if checkup.network else tables


def _machine(checkup: Checkup) -> str:
    return (
        f"This machine: {checkup.usable_cores:g} usable cores, {size(checkup.memory_bytes)} of "
        f"memory, {', '.join(checkup.gpus) or 'no GPU'}."
    )


def _spaces(checkup: Checkup) -> TextTable:
    rows = [
        [leaf.path, leaf.space, str(leaf.shape or "()"), leaf.dtype or ABSENT, leaf.values]
        for leaf in checkup.observations + checkup.actions
    ]
    headings = ["", "space", "shape", "dtype", "values"]
    notes = []
    if checkup.turn_based:
        notes.append(
            f"This is a turn-based game of {checkup.agents} players, who share one policy. A "
            "sample is one move."
        )
    elif checkup.agents:
        notes.append(
            f"Each of the {checkup.agents} agents has these spaces. A sample is one agent's step."
        )
    if checkup.env_device:
        notes.append(
            f"This is a tensor simulator on {checkup.env_device}. The check copies every step to "
            "NumPy, so a sweep, which does not, may be faster."
        )
    if checkup.masked:
        notes.append("The env has an action mask, and policies choose only allowed actions.")
    return TextTable("Spaces", headings, rows, notes, text_columns=frozenset(range(5)))


def _algorithms(checkup: Checkup) -> TextTable:
    return TextTable(
        "Algorithms, at their default settings",
        ["", "fits", "replay samples", "replay memory"],
        [
            [
                fit.algo.upper(),
                "no" if fit.refusal else "yes",
                fixed(fit.replay_samples, ","),
                size(fit.replay_bytes),
            ]
            for fit in checkup.fits
        ],
        list(dict.fromkeys(fit.refusal for fit in checkup.fits if fit.refusal)),
    )


def _cost(cost: Cost) -> TextTable:
    notes = []
    if cost.samples_per_second:
        resets = "resets included" if cost.episodes else "without resets, as no episode ended"
        source = "one copy" if cost.envs == 1 else "one batch"
        notes.append(
            f"{figure(cost.samples_per_second)} steps/s from {source}, {resets}. "
            f"{cost.waiting or 0:.0%} of the time is spent waiting rather than computing."
        )
    if cost.start_up:
        notes.append(
            f"The env also paused for {duration(cost.start_up)} in its first steps, and not again. "
            "That pause counts as start-up, and is not in the rate."
        )
    return TextTable(
        "Cost" if cost.envs == 1 else f"Cost of a batch of {cost.envs}",
        ["", "first", "later", "p99"],
        [
            ["construction", duration(cost.construction), ABSENT, ABSENT],
            ["reset", duration(cost.first_reset), duration(cost.reset), ABSENT],
            ["step", duration(cost.first_step), duration(cost.step), duration(cost.step_p99)],
        ],
        notes,
    )


def _network(cost: NetworkCost) -> TextTable:
    return TextTable(
        f"Cost of a sample in PPO, with {counted(cost.parameters, 'parameter')}",
        ["", "time", "samples/s"],
        [
            [stage, duration(seconds), figure(1 / seconds)]
            for stage, seconds in (
                ("env", cost.env),
                ("inference, on one thread", cost.inference),
                (f"learner, on {cost.device}", cost.learning),
            )
        ],
    )


def _checks(checkup: Checkup) -> TextTable:
    found = {finding.kind for finding in checkup.findings}
    unfinished = checkup.seeding_repeats is None
    cost = checkup.cost
    return TextTable(
        f"Over {counted(cost.steps, 'step')} of random actions and "
        f"{counted(cost.episodes, 'finished episode')}",
        ["", ""],
        [
            [name, "no" if found & set(kinds) else "unknown" if unfinished else "yes"]
            for name, kinds in _CHECKS.items()
        ],
        text_columns=frozenset({0, 1}),
    )


def _paragraphs(checkup: Checkup) -> list[Paragraph]:
    findings = [Message(f.severity.capitalize(), f.message, f.severity) for f in checkup.findings]
    closing = [StyledLine(_machine(checkup))]
    if cost := checkup.network:
        limit = "inference" if cost.limit == "inference" else f"the {cost.limit}"
        rate = figure(cost.samples_per_second)
        closing.append(
            StyledLine(f"The likely limit here is {limit}, at about {rate} samples/s.", "strong")
        )
    return [findings, [*closing, *next_step(checkup.next_command)]]


VIEW = View[Checkup](
    title=lambda checkup: f"{checkup.env}, vectorized as {checkup.vectorization}",
    tables=_tables,
    paragraphs=_paragraphs,
)
