"""The figures of the inference server, which a sweep's points and a timeline both record."""

from pydantic import BaseModel


class InferenceFigures(BaseModel):
    """How the inference server batched the actors' requests during an interval."""

    batch_rows: float
    """The mean number of rows in one call of the network."""
    queue_seconds: float
    """The mean time from when a request reached the server's host until its batch began."""
    busy_share: float
    """The share of the time in which a server ran or copied batches, and did not wait."""
