"""A clone made with Windows's git settings has the same files as any other."""

import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_no_file_gets_other_line_ends_and_none_is_a_link(tmp_path):
    origin, clone = tmp_path / "origin", tmp_path / "clone"
    for folder in ("deploy", ".ci"):
        shutil.copytree(ROOT / folder, origin / folder, symlinks=True)
    for name in (".gitattributes", "Makefile", "docker-compose.yml"):
        shutil.copy(ROOT / name, origin)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "All", "--no-gpg-sign"]):
        subprocess.run(git + command, cwd=origin, check=True)
    windows = ["-c", "core.autocrlf=true", "-c", "core.symlinks=false"]
    subprocess.run(["git", *windows, "clone", "-q", origin, clone], check=True)
    names = subprocess.check_output(["git", "ls-files"], cwd=clone, text=True).splitlines()
    assert "deploy/image/ray-node" in names
    assert [n for n in names if (clone / n).read_bytes() != (ROOT / n).read_bytes()] == []
