"""Tests the service's web pages, in Chromium and over plain HTTP."""

import http.client
import re
import ssl
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from rollbench.core.errors import BadInput
from rollbench.report.text import printable_lines
from rollbench.server import web
from rollbench.server.listener import Endpoint
from tests.fakes import HOSTILE, full_sweep, hostile_sweep, machine
from tests.needs import program
from tests.server.services import TOKEN, api, certificate, served, tiny

LABEL = '"></a></td><img src=x onerror=alert(1)><script>document.title="run"</script>{{ 7*7 }}'
OPEN = Endpoint("127.0.0.1", 0)


@pytest.fixture
def service(tmp_path):
    with api(tmp_path / "data") as service:
        yield service


@pytest.fixture
def browser(tmp_path, monkeypatch):
    """Start a headless Chromium that resolves no host names, so it reaches only the service."""
    monkeypatch.setenv("no_proxy", "localhost,127.0.0.1")
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    for argument in (
        *("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--no-proxy-server"),
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        f"--user-data-dir={tmp_path}/browser",
    ):
        options.add_argument(argument)
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        yield driver


def get(url, method="GET", **headers):
    parts = urlsplit(url)
    with closing(http.client.HTTPConnection(parts.netloc)) as connection:
        connection.request(method, parts.path, headers=headers)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def test_a_browser_goes_from_the_queue_and_the_history_to_reports(service, browser):
    def texts(selector):
        found = browser.find_elements(By.CSS_SELECTOR, selector)
        return [each.get_attribute("textContent") for each in found]

    def assert_harmless():
        assert browser.title.endswith("· rollbench")
        assert not texts("script, img, a[href*='example']")
        assert browser.get_log("browser") == []

    ids = []
    for number, scale in enumerate([1, 1, 1, 0.7, 0.7, 0.7]):
        service.queue.submit(tiny(label=LABEL))
        result = full_sweep(scale, {"label": LABEL})
        result.machine = machine(commit=f"c{number}")
        ids.append(service.complete(result))
    service.queue.submit(tiny())
    hostile = service.complete(hostile_sweep(), "failed", error=LABEL)
    waiting = service.queue.submit(tiny(label=LABEL))

    with web.listening(service.queue.store, "127.0.0.1", 0, OPEN) as url:
        browser.get(url)
        assert_harmless()
        queue = texts("[aria-label=Queue] td")
        assert queue[:4] == [waiting.id, "queued", "Synthetic-v0", LABEL]
        assert queue[5:10] == [hostile, "failed", "Synthetic-v0", "", LABEL]
        answers = texts(".answer p")
        assert answers and all("30% slower" in line and "commit c3" in line for line in answers)
        assert texts(".chosen a") == [f"{ids[3]}: {LABEL}"] * 4

        chart = browser.find_element(By.CSS_SELECTOR, "svg:has(.step)")
        dots = chart.find_elements(By.TAG_NAME, "circle")
        assert len(dots) == 6 and dots[2].rect["y"] < dots[3].rect["y"]
        dots[3].click()
        assert browser.current_url == f"{url}runs/{ids[3]}"
        assert texts("h1") == [f"PPO on CartPole-v1: {LABEL}"]
        assert_harmless()

        browser.back()
        browser.find_element(By.LINK_TEXT, hostile).click()
        assert printable_lines(HOSTILE) in texts("h1")[0]
        assert_harmless()


def test_it_only_reads_and_only_its_own_runs(service):
    waiting = service.queue.submit(tiny())
    with web.listening(service.queue.store, "localhost", 0, OPEN) as url:
        assert get(url + "history.csv")[1].startswith("workload,point,")
        assert get(url, "POST")[0] == get(f"{url}runs/{waiting.id}", "DELETE")[0] == 405
        assert get(f"{url}runs/{waiting.id}") == (
            404,
            f"Run {waiting.id} is queued, and has no result to show.",
        )
        for path in ("runs/..", "runs/..%2Fruns.sqlite", "runs/%00", "runs/%ff", "runs.sqlite"):
            assert get(url + path)[0] == 404
        assert get(url, Host="rebound.example")[0] == 403
        with (
            pytest.raises(BadInput, match=r"\d: Address already in use\. Check --web-host"),
            web.listening(service.queue.store, "127.0.0.1", urlsplit(url).port, OPEN),
        ):
            pass


def test_beyond_loopback_it_needs_the_token(service):
    with (
        pytest.raises(BadInput, match="needs a token"),
        web.listening(service.queue.store, "0.0.0.0", 0, OPEN),
    ):
        pass
    client = web.application(service.queue.store, "0.0.0.0", TOKEN).test_client()
    for path in ("/", "/history.csv", "/runs/x"):
        assert client.get(path).headers["WWW-Authenticate"].startswith("Basic")
        assert client.get(path, auth=(TOKEN, "wröng")).status_code == 401
    assert client.get("/", auth=("anyone", TOKEN)).status_code == 200
    assert client.get("/", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200


def test_on_loopback_it_asks_for_a_token_that_is_set(service):
    login = {"Authorization": f"Bearer {TOKEN}"}
    guarded = Endpoint("127.0.0.1", 0, TOKEN)
    with web.listening(service.queue.store, "127.0.0.1", 0, guarded) as url:
        assert [get(url + path)[0] for path in ("", "history.csv", "runs/x")] == [401] * 3
        assert get(url, **login)[0] == 200
        assert get(url, Host="rebound.example", **login)[0] == 403


def test_it_uses_the_apis_certificate(service, tmp_path):
    chain, key = certificate(tmp_path, "service")
    secure = Endpoint("127.0.0.1", 0, None, chain, key)
    with web.listening(service.queue.store, "127.0.0.1", 0, secure) as url:
        trusting = ssl.create_default_context(cafile=chain)
        connection = http.client.HTTPSConnection(urlsplit(url).netloc, context=trusting)
        with closing(connection):
            connection.request("GET", "/")
            assert url.startswith("https:") and connection.getresponse().status == 200


def test_serve_shows_its_pages_on_loopback(tmp_path):
    with served(tmp_path, "--web-port", "0") as service:
        [url] = re.findall(r"shown at (http://127\.0\.0\.1:\d+/)", service.log.read_text())
        assert "Nothing has been submitted" in get(url, Authorization=f"Bearer {TOKEN}")[1]
    assert service.process.returncode == 0
