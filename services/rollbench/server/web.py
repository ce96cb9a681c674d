"""Serves the service's read-only web pages: the queue, the history and each run's report."""

import hmac
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

from cheroot.ssl.builtin import BuiltinSSLAdapter
from cheroot.wsgi import Server
from flask import Flask, Response, request

from rollbench.analysis.compare.history import history
from rollbench.core.errors import BadInput
from rollbench.report.formats import csv, html
from rollbench.results import store
from rollbench.results.folder import REPORT
from rollbench.results.history import outlines
from rollbench.server import access
from rollbench.server.listener import Endpoint
from rollbench.server.run_store import RunStore

_LATEST_ENDED = 20
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def application(runs: RunStore, host: str, token: str | None) -> Flask:
    """Build the Flask app for the pages.

    `host` is the address that the server listens on. If `token` is set, every request must supply
    it.
    """
    app = Flask(__name__, static_folder=None)

    @app.before_request
    def admit() -> Response | None:
        if not access.admits_host(host, request.host):
            return _reply(access.FOREIGN_HOST, 403)
        if token is None:
            return None
        login = request.authorization
        given = (login.password or login.token or "") if login else ""
        if hmac.compare_digest(given.encode(errors="replace"), token.encode()):
            return None
        refusal = _reply("Give the service's token as the password, with any user name.", 401)
        refusal.headers["WWW-Authenticate"] = 'Basic realm="rollbench"'
        return refusal

    @app.get("/")
    def front_page() -> Response:
        found, warnings = outlines(runs.root / "runs")
        links = {str(folder): f"runs/{quote(bytes(folder))}" for folder in found}
        listed = [*runs.in_state("running"), *runs.in_state("queued")]
        listed += [run for run in runs.newest(len(listed) + _LATEST_ENDED) if run.ended]
        queue = [(run, links.get(run.id)) for run in listed]
        page = html.render(history(found, warnings), link=lambda f: links[str(f)], queue=queue)
        return _reply(page, kind="text/html")

    @app.get("/history.csv")
    def history_csv() -> Response:
        return _reply(csv.render(history(*outlines(runs.root / "runs"))), kind="text/csv")

    @app.get("/runs/<run_id>")
    def report(run_id: str) -> Response:
        if (run := runs.get(run_id)) is None:
            return _reply("There is no such run.", 404)
        folder = runs.folder(run)
        try:
            if run.state == "complete" and (folder / REPORT).is_file():
                return _reply((folder / REPORT).read_text("utf-8"), kind="text/html")
            return _reply(html.render(store.load(folder)), kind="text/html")
        except BadInput:
            return _reply(f"Run {run.id} is {run.state}, and has no result to show.", 404)

    return app


def _reply(text: str, status: int = 200, kind: str = "text/plain") -> Response:
    return Response(text.encode(errors="backslashreplace"), status, _HEADERS, mimetype=kind)


@contextmanager
def listening(runs: RunStore, host: str, port: int, api: Endpoint) -> Iterator[str]:
    """Serve the web pages within this block, and yield their URL.

    They use the same token and TLS certificate as the gRPC API.
    """
    access.check_guarded("--web-host", host, api.token)
    address = "127.0.0.1" if host == "localhost" else host.strip("[]")
    server = Server((address, port), application(runs, host, api.token))
    server.max_request_header_size = server.max_request_body_size = 2**16
    if api.certificate and api.key:
        server.ssl_adapter = BuiltinSSLAdapter(str(api.certificate), str(api.key))
    try:
        server.prepare()
    except (OSError, UnicodeError) as error:
        reason = access.bind_failure(address, port) or error
        raise BadInput(
            f"cannot serve pages on {access.joined(host, port)}: {reason}. "
            "Check --web-host and --web-port."
        ) from None
    thread = threading.Thread(target=server.serve)
    thread.start()
    try:
        scheme = "https" if api.certificate else "http"
        yield f"{scheme}://{access.joined(address, int(server.bind_addr[1]))}/"
    finally:
        server.stop()
        thread.join()
