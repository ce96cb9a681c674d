"""The shipped dashboards, and Grafana's own libraries to check them with."""

import json
import subprocess
from pathlib import Path

from tests import needs

_FOLDER = Path(__file__).resolve().parents[2] / "deploy/grafana/dashboards"
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(_FOLDER.glob("*.json"))}
PANELS = {panel["title"]: panel for board in DASHBOARDS.values() for panel in board["panels"]}


def libraries() -> Path:
    folder = Path(__file__).with_name("grafana") / "node_modules"
    if not (folder / "@grafana/data").is_dir():
        needs.missing("Grafana's npm libraries are not installed: `make test-grafana` does that")
    return folder


def expression(target: dict, sweep: str = ".+") -> str:
    """Return the query as Grafana sends it, with a rate interval of four scrapes or more."""
    return target["expr"].replace("$sweep", sweep).replace("$__rate_interval", "8s")


def frames(panel: dict, replies: dict[str, list]) -> list[dict]:
    """Return the data frames that a panel draws, given Prometheus's reply to each query."""
    done = subprocess.run(
        [needs.program("node"), libraries().with_name("transform.cjs")],
        input=json.dumps({"panel": panel, "replies": replies}),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def lines(panel: dict, replies: dict[str, list]) -> dict[str, list[tuple[float, float]]]:
    """Return the (x, y) points of each named line of an XY chart, in drawing order."""
    [series] = panel["options"]["series"]
    x, y = (series[axis]["matcher"]["options"] for axis in "xy")
    return {
        frame["name"]: list(zip(frame["columns"][x], frame["columns"][y], strict=True))
        for frame in frames(panel, replies)
    }
