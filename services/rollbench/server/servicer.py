"""Implements the calls of the gRPC API, and maps each kind of refusal to a status code."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from rollbench.core.errors import BadInput
from rollbench.results import store
from rollbench.results.folder import LOG, REPORT
from rollbench.results.timeline import TRACE_FILE
from rollbench.results.tune import BEST_FILE
from rollbench.server import wire
from rollbench.server.allow_list import NotAllowed
from rollbench.server.limits import MOST_FETCHES, MOST_WATCHES
from rollbench.server.run_queue import NoSuchRun, QueueFull, RunQueue, WrongState
from rollbench.server.run_store import CannotWrite, StoredRun
from rollbench.v1 import runs_pb2 as pb
from rollbench.v1.runs_pb2_grpc import RunServiceServicer

Context = grpc.ServicerContext

FILES = {
    pb.ARTIFACT_UNSPECIFIED: store.FILE_NAME,
    pb.ARTIFACT_RESULT: store.FILE_NAME,
    pb.ARTIFACT_REPORT: REPORT,
    pb.ARTIFACT_LOG: LOG,
    pb.ARTIFACT_BEST: BEST_FILE,
    pb.ARTIFACT_TRACE: TRACE_FILE,
}
_CODES = {
    CannotWrite: grpc.StatusCode.RESOURCE_EXHAUSTED,
    NoSuchRun: grpc.StatusCode.NOT_FOUND,
    NotAllowed: grpc.StatusCode.PERMISSION_DENIED,
    QueueFull: grpc.StatusCode.RESOURCE_EXHAUSTED,
    WrongState: grpc.StatusCode.FAILED_PRECONDITION,
}
_LARGEST_PAGE = 100
_PAGE_BYTES = 2**21  # Clients accept messages of up to 4 MB by default.
_PIECE_BYTES = 2**18
# The most bytes in an error message. It is sent percent-encoded in a header, and headers are
# limited to 8 KiB.
_LONGEST_DETAILS = 2000


class Servicer(RunServiceServicer):
    def __init__(self, queue: RunQueue) -> None:
        self._queue = queue
        self._watches = _StreamLimit(MOST_WATCHES, "watches")
        self._fetches = _StreamLimit(MOST_FETCHES, "fetches")

    def SubmitRun(self, request: pb.SubmitRunRequest, context: Context) -> pb.SubmitRunResponse:
        with _refusing(context):
            settings, tune = wire.settings_from(request.settings), wire.tune_from(request)
            run = self._queue.submit(settings, request.request_id, tune)
            return pb.SubmitRunResponse(run=self._with_results(run))

    def GetRun(self, request: pb.GetRunRequest, context: Context) -> pb.GetRunResponse:
        with _refusing(context):
            return pb.GetRunResponse(run=self._with_results(self._queue.get(request.id)))

    def ListRuns(self, request: pb.ListRunsRequest, context: Context) -> pb.ListRunsResponse:
        if not re.fullmatch(r"(\d{8}-\d{6})?", request.page_token):
            context.abort(
                grpc.StatusCode.INVALID_ARGUMENT,
                "page_token must be empty, or the next_page_token of an earlier ListRuns reply",
            )
        size = min(request.page_size or _LARGEST_PAGE, _LARGEST_PAGE)
        runs = self._queue.store.newest(size + 1, before=request.page_token)
        page = pb.ListRunsResponse()
        for run in runs:
            if len(page.runs) == size or page.ByteSize() > _PAGE_BYTES:
                page.next_page_token = page.runs[-1].id
                break
            page.runs.append(wire.run_message(run))
        return page

    def WatchRun(
        self, request: pb.WatchRunRequest, context: Context
    ) -> Iterator[pb.WatchRunResponse]:
        with self._watches.held(context), _refusing(context):
            for run, messages in self._queue.watch(request.id, context.is_active):
                yield pb.WatchRunResponse(run=self._with_results(run), messages=messages)
                if run.ended:
                    return
        context.abort(grpc.StatusCode.UNAVAILABLE, "the service is stopping")

    def CancelRun(self, request: pb.CancelRunRequest, context: Context) -> pb.CancelRunResponse:
        with _refusing(context):
            return pb.CancelRunResponse(run=self._with_results(self._queue.cancel(request.id)))

    def FetchResult(
        self, request: pb.FetchResultRequest, context: Context
    ) -> Iterator[pb.FetchResultResponse]:
        with self._fetches.held(context), _refusing(context):
            run = self._queue.get(request.id)
            if request.artifact not in FILES:
                raise BadInput(f"this service knows no artifact number {request.artifact}")
            name = FILES[request.artifact]
            try:
                file = (self._queue.store.folder(run) / name).open("rb")
            except FileNotFoundError:
                raise WrongState(f"run {run.id} is {run.state}, and has no {name}") from None
            with file:
                while content := file.read(_PIECE_BYTES):
                    yield pb.FetchResultResponse(content=content)

    def _with_results(self, run: StoredRun) -> pb.Run:
        return wire.run_message(run, self._queue.store.summary(run.id))


class _StreamLimit:
    """Limits the number of open streams of one kind.

    Each stream occupies a server thread, so the limit keeps some threads free for other calls.
    """

    def __init__(self, most: int, kind: str) -> None:
        self._free = threading.Semaphore(most)
        self._refusal = f"this service already has its limit of {most} {kind} open at once"

    @contextmanager
    def held(self, context: Context) -> Iterator[None]:
        if not self._free.acquire(blocking=False):
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, self._refusal)
        try:
            yield
        finally:
            self._free.release()


@contextmanager
def _refusing(context: Context) -> Iterator[None]:
    """Convert a `BadInput` within this block to a gRPC error with the matching status code."""
    try:
        yield
    except BadInput as error:
        details = str(error).encode(errors="backslashreplace")[:_LONGEST_DETAILS]
        code = _CODES.get(type(error), grpc.StatusCode.INVALID_ARGUMENT)
        context.abort(code, details.decode(errors="ignore"))
