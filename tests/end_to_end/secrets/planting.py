"""Command-line arguments that contain made-up secrets, and functions that search for leaks."""

import json
from pathlib import Path

from click.testing import CliRunner

from rollbench.cli.main import cli
from tests.end_to_end.secrets import vault

FILE = Path(vault.__file__)
ENV, ALGO = f"{FILE}:Vault", f"{FILE}:Reporting"
WRAPPER = f'{FILE}:Login(token="{vault.WRAPPERS}", retries=2)'
SECRETS = {"API_Key": vault.KEY, "login": {"password": vault.PASSWORD}, "url": vault.URL}
KWARGS = SECRETS | {"greeting": "${GREETING}", "max_tokens": 512}
SHOWN = KWARGS | {"API_Key": "***", "login": {"password": "***"}}
SHOWN |= {"url": "https://***@sim.invalid/maps"}
PLANTED = ["--env-kwargs", json.dumps(KWARGS), "--wrapper", WRAPPER]
AGAIN = ["--env-kwargs", json.dumps(SECRETS), "--wrapper", WRAPPER]


def rollbench(*words, status=0):
    """Run a command, check that it printed no secret, and return what it printed."""
    done = CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    assert vault.MARK not in done.output
    return done.output


def files_with_secrets(folder):
    files = [each for each in Path(folder).rglob("*") if each.is_file()]
    assert files
    return [str(each) for each in files if vault.MARK.encode() in each.read_bytes()]
