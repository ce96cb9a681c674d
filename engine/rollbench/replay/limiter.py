"""Holds rows drawn to a fixed multiple of samples inserted."""


class SamplesPerInsert:
    """Each insert beyond the pre-fill earns `ratio` rows of credit, and each draw spends some.

    Draws wait below one request's credit and inserts wait from two, so one side can always move,
    and the credit stays within two requests plus one insert.
    """

    def __init__(self, ratio: float, request: int, prefill: int) -> None:
        self._ratio = ratio
        self._request = request
        self._earning = -prefill
        self._drawn = 0

    @property
    def credit(self) -> float:
        return self._earning * self._ratio - self._drawn

    @property
    def may_insert(self) -> bool:
        return self.credit < 2 * self._request

    @property
    def may_draw(self) -> bool:
        return self.credit >= self._request

    def inserted(self, samples: int) -> None:
        self._earning += samples

    def drew(self) -> None:
        self._drawn += self._request
