"""Tests the extrapolation of a curve on published measurements from larger machines.

They have no phase timers, so they test only `Curve`, which plans for a user's own trainer. It is
fitted to the first three points of each, and predicts the others.
"""

from statistics import median

from benchmarks.page import table
from rollbench.analysis.forecast.curves import Curve

_ON_A_DGX = 1, 8, 32, 64, 128, 256
CURVES = {
    "Sample Factory, in EnvPool's README": (
        _ON_A_DGX,
        (5563, 43891, 175409, 350856, 505495, 707494),
    ),
    "EnvPool async, in the same": (_ON_A_DGX, (8791, 70750, 278186, 451858, 817738, 874802)),
    "impala_horovod_gym's README": (
        (15, 25, 35, 45, 50, 110),
        (2300, 4300, 6000, 6200, 6200, 6300),
    ),
    "Ray's issue 13907": ((1, 2, 4, 6, 8), (1089, 1487, 1890, 2193, 2230)),
}


def published_curves() -> str:
    rows, errors, held = [], [], 0
    for source, (workers, rates) in CURVES.items():
        curve = Curve.fit(workers[:3], rates[:3])
        pairs = [(curve.rate(n), rate) for n, rate in zip(workers[3:], rates[3:], strict=True)]
        missed = [told.median / rate - 1 for told, rate in pairs]
        errors += map(abs, missed)
        held += sum(told.low <= rate <= told.high for told, rate in pairs)
        counts = ", ".join(map(str, workers[3:]))
        rows.append((source, counts, ", ".join(f"{error:+.0%}" for error in missed)))
    verdict = "met" if held >= 0.9 * len(errors) else "**missed**"
    return (
        f"{table(['curve', 'workers', 'errors'], rows)}\n\nThe median error is "
        f"{median(errors):.0%}. {held} of {len(errors)} intervals hold. Target 90%: {verdict}."
    )
