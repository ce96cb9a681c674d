"""Whatever a program could use in a release is still there."""

import json
import os
import subprocess
from pathlib import Path

from tests.needs import program
from tests.release.surface import breaks, describe

PROTO = Path(__file__).resolve().parents[2] / "proto"


def test_flags_python_api_csv_columns_and_metrics_are_kept(release):
    found = breaks(json.loads((release / "surface.json").read_text()), describe(release))
    assert not found, "\n".join(found)


def test_a_removal_or_a_new_requirement_is_a_break_and_an_addition_is_not():
    then = {"f": ["takes a=", "requires a"], "g": ["has b"]}
    assert breaks(then, {"f": ["takes a=", "takes c="], "g": ["has b"], "h": ["requires d"]}) == []
    assert breaks(then, {"f": ["takes c=", "requires c"]}) == [
        "f lost: takes a=",
        "f now requires c",
        "g lost: has b",
    ]


def test_buf_finds_no_breaking_change(release, tmp_path):
    strictest = json.dumps({"version": "v2", "breaking": {"use": ["FILE"]}})
    command = [program("buf"), "breaking", "--against", release / "proto", "--config", strictest]
    variables = os.environ | {"BUF_CACHE_DIR": str(tmp_path / "buf")}
    checked = subprocess.run(command, cwd=PROTO, env=variables, capture_output=True, text=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
