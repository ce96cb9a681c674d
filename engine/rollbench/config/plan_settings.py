"""The goal that `plan` works towards, and the types of prices, speeds and core counts."""

import re
import unicodedata
from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from rollbench.core.options import plain_values
from rollbench.core.options.declaration import Count, Declaration, Options, Positive, option
from rollbench.core.options.units import InHours

_GOAL = Declaration("goal", "measuring")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+\.\d+|[1-9]\d{0,2}(,\d{3})*,000")


def currency(value: Any) -> str:
    """Return the currency sign in an amount such as $1.20, or an empty string if it has none."""
    return "".join(each for each in str(value) if unicodedata.category(each) == "Sc")[:1]


def _amount(value: Any, is_total: bool = False) -> Any:
    """Remove the currency sign and thousands separators from a price. Refuses a decimal comma.

    An hour's price often has three decimals, so 1,212 is ambiguous there. A total has not.
    """
    if not isinstance(value, str):
        return value
    number = value.strip().removeprefix(currency(value)).removesuffix(currency(value)).strip()
    is_grouped = _THOUSANDS.fullmatch(number) or (
        is_total and plain_values.THOUSANDS.fullmatch(number)
    )
    if "," in number and not is_grouped:
        raise ValueError("is ambiguous: write a point before the decimals, and no commas")
    return number.replace(",", "")


Money = Annotated[float, Field(ge=0, le=1e12), BeforeValidator(_amount)]
_Total = Annotated[float, Field(ge=0, le=1e12), BeforeValidator(partial(_amount, is_total=True))]
Speed = Annotated[float, Field(ge=1e-3, le=1e4)]
CoreCount = Annotated[float, Field(ge=0.01, le=10**6)]


class PlanGoal(Options):
    samples: Count = option(
        _GOAL, ..., "How many samples (env steps) you want to train on, such as 500M or 5e8."
    )
    deadline: Annotated[Positive, InHours] | None = option(
        _GOAL, None, "The most hours that the training may take, or a time such as 4d."
    )
    max_cost: _Total | None = option(
        _GOAL,
        None,
        "The most that the training may cost, in the currency of the prices in --machines.",
    )
