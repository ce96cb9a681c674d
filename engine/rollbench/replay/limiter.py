"""A rate limiter that keeps a fixed ratio of rows trained on to samples inserted."""


class SamplesPerInsert:
    """Decides whether actors may insert and whether the learner may draw, to keep the replay ratio.

    Each sample inserted after the pre-fill earns `ratio` rows of credit, and each draw spends
    `request` rows. Draws wait while the credit is below one request, and inserts wait while it is
    at least two requests. So one side can always proceed, and the credit never exceeds two requests
    plus one insert.
    """

    def __init__(self, ratio: float, request: int, prefill: int) -> None:
        self._ratio = ratio
        self._request = request
        self._inserted_after_prefill = -prefill
        self._drawn = 0

    @property
    def credit(self) -> float:
        return self._inserted_after_prefill * self._ratio - self._drawn

    @property
    def may_insert(self) -> bool:
        return self.credit < 2 * self._request

    @property
    def may_draw(self) -> bool:
        return self.credit >= self._request

    def inserted(self, samples: int) -> None:
        self._inserted_after_prefill += samples

    def drew(self) -> None:
        self._drawn += self._request
