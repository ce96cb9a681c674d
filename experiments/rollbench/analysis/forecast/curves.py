"""Extrapolates a curve of rate against workers, when nothing is known of the stages behind it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, linear_regression

from rollbench.results.common import Estimate

# The error in the log of the rate. It counts once, and again for each doubling of the workers
# beyond the most that were measured.
ERROR_PER_DOUBLING = 0.03


@dataclass(frozen=True)
class Curve:
    """Amdahl's law: a sample takes `shared` + `own` ÷ workers seconds."""

    own: float
    shared: float
    misfit: float  # the largest error of the fit in the log of a measured rate
    most_workers: int
    best_rate: float

    @classmethod
    def fit(cls, workers: Sequence[int], rates: Sequence[float]) -> "Curve":
        """Fit the curve to rates at two or more counts of workers."""
        each = [count / rate for count, rate in zip(workers, rates, strict=True)]
        shared, own = linear_regression(workers, each)
        if shared < 0:  # Scaling better than linear is noise, or an effect that will not last.
            shared, own = 0.0, fmean(each)
        elif own < 0:  # More workers were slower, and are at best no help.
            shared, own = 1 / fmean(rates), 0.0
        errors = (math.log(r * (shared + own / n)) for n, r in zip(workers, rates, strict=True))
        return cls(own, shared, max(map(abs, errors)), max(workers), max(rates))

    def rate(self, workers: int) -> Estimate:
        """Predict the rate of so many workers.

        A curve cannot show a limit that it has not reached, so beyond the measured workers the
        interval reaches down to the best measured rate.
        """
        rate = 1 / (self.shared + self.own / workers)
        doublings = max(0.0, math.log2(workers / self.most_workers))
        error = math.exp(self.misfit + ERROR_PER_DOUBLING * (1 + doublings))
        low = min(rate, self.best_rate) if doublings else rate
        return Estimate(median=rate, low=low / error, high=rate * error)
