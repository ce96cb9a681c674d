"""The options of `measure`, and the trainer's command line for each combination of values."""

import re
from itertools import pairwise
from pathlib import PurePath
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from rollbench.config.vary import combinations, parse_axes, text_axis
from rollbench.core.options.declaration import Declaration, Options, Positive, SomeCounts, option

_MEASURING = Declaration("measuring", "measuring")
_PLACEHOLDER_NAME = r"[\w.-]+"


class MeasureSettings(Options):
    command: Annotated[tuple[str, ...], Field(min_length=1)] = option(
        Declaration("command", "workload"),
        ...,
        "The command that runs the trainer, as a list of arguments.",
    )
    actors: SomeCounts = option(
        _MEASURING,
        (1,),
        "Run the command with each of these numbers in place of {actors}.",
        axis=True,
    )
    vary: tuple[str, ...] = option(
        _MEASURING,
        (),
        "Run the command with each listed value in place of {NAME}, as in steps=128,512. Repeat "
        "the flag to measure every combination, up to 256.",
    )
    seconds: Positive = option(
        _MEASURING,
        5.0,
        "The minimum seconds over which each run's env steps are counted, after its start-up.",
    )
    max_seconds: Positive = option(
        _MEASURING,
        120.0,
        "The most seconds that one run of the command may take, including its start-up.",
    )
    repeats: Annotated[int, Field(gt=0, le=1000)] = option(
        _MEASURING,
        3,
        "How many times the command is run with each combination of values, up to 1000.",
    )
    label: str = option(_MEASURING, "", "Free text that names the run in reports.")

    @property
    def trainer(self) -> str:
        """Return the trainer's name: the command's Python script or module, or else its program."""
        named = [w for before, w in pairwise(self.command) if before == "-m" or w.endswith(".py")]
        return PurePath([*named, self.command[0]][0]).name

    def variants(self) -> list[dict[str, str]]:
        return combinations(parse_axes(self.vary, text_axis))

    def words(self, values: dict[str, Any]) -> list[str]:
        """Return the command with each {NAME} replaced by its value. Other braces are kept."""

        def filled(found: re.Match[str]) -> str:
            return str(values.get(found[1], found[0]))

        return [re.sub(rf"\{{({_PLACEHOLDER_NAME})\}}", filled, word) for word in self.command]

    @model_validator(mode="after")
    def _check(self) -> Self:
        try:
            axes = parse_axes(self.vary, text_axis)
        except ValueError as error:
            raise ValueError(f"--vary {error}") from None
        if "actors" in axes:
            raise ValueError("--vary cannot set {actors}: use --actors")
        for name, values in axes.items():
            if not re.fullmatch(_PLACEHOLDER_NAME, name):
                raise ValueError("--vary needs NAME=V1,V2, with no spaces or symbols in NAME")
            if len(set(values)) < len(values):
                raise ValueError(f"--vary gives {name} a value twice")
        for name in [*axes, *["actors"] * (self.actors != (1,))]:
            if not any(f"{{{name}}}" in word for word in self.command):
                raise ValueError(
                    f"the command has no {{{name}}}, so its values would change nothing: "
                    f"write {{{name}}} where the trainer takes that value"
                )
        if self.max_seconds <= self.seconds:
            raise ValueError("--max-seconds must be more than --seconds")
        return self
