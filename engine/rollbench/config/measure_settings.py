"""What `measure` takes, and the commands that it gives."""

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
        Declaration("command", "workload"), ..., "The trainer, as a list of arguments."
    )
    actors: SomeCounts = option(_MEASURING, (1,), "The values for {actors}.", axis=True)
    vary: tuple[str, ...] = option(
        _MEASURING, (), "The values for {NAME}, as NAME=V1,V2. Repeat it for every combination."
    )
    seconds: Positive = option(_MEASURING, 5.0, "The least length of a window.")
    max_seconds: Positive = option(
        _MEASURING, 120.0, "The longest that one run may take, start-up included."
    )
    repeats: Annotated[int, Field(gt=0, le=1000)] = option(_MEASURING, 3, "Runs of each point.")
    label: str = option(_MEASURING, "", "Free text that names the run in reports.")

    @property
    def trainer(self) -> str:
        """The script or module, or else the program."""
        named = [w for before, w in pairwise(self.command) if before == "-m" or w.endswith(".py")]
        return PurePath([*named, self.command[0]][0]).name

    def variants(self) -> list[dict[str, str]]:
        return combinations(parse_axes(self.vary, text_axis))

    def words(self, values: dict[str, Any]) -> list[str]:
        """Other braces, as in JSON, stay as they are."""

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
                    f"the command has no {{{name}}}, so its values would change nothing"
                )
        if self.max_seconds <= self.seconds:
            raise ValueError("--max-seconds must be more than --seconds")
        return self
