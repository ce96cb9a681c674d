"""Writes small git repositories for the tests of `ab`."""

import subprocess
from pathlib import Path

from tests.needs import program


def git(*arguments):
    options = [
        "user.name=test",
        "user.email=",
        "commit.gpgsign=false",
        "protocol.file.allow=always",
    ]
    configured = [word for option in options for word in ("-c", option)]
    return subprocess.check_output([program("git"), *configured, *arguments], text=True).strip()


def write(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def commit(folder, files):
    """Write the files, and commit all that is in the folder. It becomes a repository if need be."""
    write(folder, files)
    git("init", "-q", folder)
    git("-C", folder, "add", ".")
    git("-C", folder, "commit", "-qm", "Commit")


def installed(site, name, files, origin=None):
    """Leave in `site` what an installer leaves there for a distribution that is not editable."""
    details = {"METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n"}
    details["RECORD"] = "".join(f"{file},,\n" for file in files)
    if origin:
        details["direct_url.json"] = f'{{"url": "{origin.as_uri()}", "dir_info": {{}}}}'
    write(site, files)
    write(site / f"{name}-1.dist-info", details)
