"""Summarises an observation or action space for the output of `check`."""

from rollbench.actors.inspection.space_leaves import Space, bounds, children
from rollbench.results.checkup import Leaf


def summarise_space(space: Space, path: str) -> list[Leaf]:
    """Return the type, shape, dtype and range of each space within any Dict and Tuple nesting.

    `path` is the name to show for the whole space, such as "obs".
    """
    if nested := children(space):
        return [leaf for key, each in nested for leaf in summarise_space(each, f"{path}[{key!r}]")]
    dtype = None if space.dtype is None else str(space.dtype)
    name = type(space).__name__
    return [Leaf(path=path, space=name, shape=space.shape, dtype=dtype, values=_range_text(space))]


def _range_text(space: Space) -> str:
    if (limits := bounds(space)) is None or not limits[0].size:
        return ""
    low, high = limits
    varies = "" if low.min() == low.max() and high.min() == high.max() else ", by entry"
    return f"{float(low.min()):.4g} to {float(high.max()):.4g}{varies}"
