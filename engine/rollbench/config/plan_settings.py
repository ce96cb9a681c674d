"""The questions that a stored sweep answers: a forecast, and a plan."""

import re
import unicodedata
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from rollbench.core.options.declaration import Count, Declaration, Options, Positive, option

_GOAL = Declaration("goal", "measuring")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+\.\d+|[1-9]\d{0,2}(,\d{3})*,000")


def currency(value: Any) -> str:
    """The sign that an amount was typed with, if any."""
    return "".join(each for each in str(value) if unicodedata.category(each) == "Sc")[:1]


def _amount(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    number = value.strip().removeprefix(currency(value)).removesuffix(currency(value)).strip()
    if "," in number and not _THOUSANDS.fullmatch(number):
        raise ValueError("is ambiguous: write a point before the decimals, and no commas")
    return number.replace(",", "")


Money = Annotated[float, Field(ge=0, le=1e12), BeforeValidator(_amount)]
Speed = Annotated[float, Field(ge=1e-3, le=1e4)]
CoreCount = Annotated[float, Field(ge=0.01, le=10**6)]


class PlanGoal(Options):
    samples: Count = option(_GOAL, ..., "Samples to train on, such as 500M or 5e8.")
    deadline: Positive | None = option(_GOAL, None, "The most hours that it may take.")
    max_cost: Money | None = option(_GOAL, None, "The most that it may cost, as prices are given.")
