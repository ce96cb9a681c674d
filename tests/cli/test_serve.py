"""What `serve` refuses to start with."""

import socket
import subprocess
import sys

import pytest
from click.testing import CliRunner

from rollbench.cli.main import cli
from tests.server.services import certificate


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    """Run `serve` and return its error. The metrics port is taken, so it can never start."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ROLLBENCH_TOKEN", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as taken:

        def refusal(*options):
            ports = ["--port", "0", "--metrics-port", str(taken.getsockname()[1])]
            outcome = CliRunner().invoke(cli, ["serve", *ports, *map(str, options)])
            assert outcome.exit_code == 2, outcome.output
            return outcome.stderr

        yield refusal


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "[::]", "", "0", "localhost.invalid"])
def test_any_address_but_loopback_needs_a_token(refusal, host):
    assert "needs a token" in refusal("--host", host)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "::1"])
def test_loopback_needs_none(refusal, host):
    assert "Choose another --metrics-port" in refusal("--host", host)


@pytest.mark.parametrize("content", [b"", b"\n", b"short", b"two words, long enough", b"\xff" * 32])
def test_an_empty_or_weak_token_is_refused(refusal, tmp_path, content):
    (tmp_path / "token").write_bytes(content)
    assert "16 to 1024 ASCII characters" in refusal("--token-file", "token")


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ("--token-file missing", "cannot read --token-file missing"),
        ("--tls-cert file", "together"),
        ("--tls-cert file --tls-key missing", "cannot read --tls-key missing"),
        ("--tls-cert file --tls-key file", "not a PEM certificate"),
        ("--env-dir missing", "does not exist"),
        ("--data-dir file", "cannot use --data-dir file"),
        ("--address ray://head", "--address must be auto or HOST:PORT"),
        ("--max-queue 0", "--max-queue"),
        ("--max-run-seconds nan", "--max-run-seconds"),
        ("--port 70000", "--port"),
    ],
)
def test_a_bad_option_is_named(refusal, tmp_path, options, phrase):
    (tmp_path / "file").write_text("text")
    assert phrase in refusal(*options.split())


def test_a_key_of_another_certificate_is_refused(refusal, tmp_path):
    (ours, _), (_, key) = certificate(tmp_path, "ours"), certificate(tmp_path, "other")
    assert "KEY_VALUES_MISMATCH" in refusal("--tls-cert", ours, "--tls-key", key)


def test_the_commands_load_nothing_heavy_until_they_run():
    script = "import sys, rollbench.cli.serve, rollbench.cli.runs; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"grpc", "gymnasium", "prometheus_client", "ray", "torch"}
