"""Checks the dashboards with Grafana's types and transformations.

test_compose_up.py runs their queries.
"""

import copy
import json
import subprocess
from itertools import product
from pathlib import Path

import pytest

from tests.deploy.dashboards import DASHBOARDS, PANELS, frames, libraries, lines
from tests.needs import program

SCHEMAS = {
    "xychart": "XYChart",
    "barchart": "BarChart",
    "table": "Table",
    "timeseries": "TimeSeries",
}
TRANSFORMATIONS = {
    "convertFieldType",
    "groupingToMatrix",
    "merge",
    "organize",
    "partitionByValues",
    "sortBy",
}

# JSON has no enums, so each of Grafana's is widened to its values.
TYPES = """
import type { Dashboard, Panel } from "@grafana/schema";
type Json<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]: Json<T[K]> } : T;
"""


def type_errors(dashboards: list[dict], folder: Path) -> str:
    source = TYPES
    for kind, name in SCHEMAS.items():
        module = (
            f"@grafana/schema/dist/esm/raw/composable/{kind}/panelcfg/x/{name}PanelCfg_types.gen"
        )
        source += f'import type * as {kind} from "{module}";\n'

    def check(value: dict, expected: str) -> str:
        return f"({json.dumps(value)}) satisfies Json<{expected}>;\n"

    for dashboard in dashboards:
        source += check(dashboard | {"panels": []}, "Dashboard")
        for panel in dashboard["panels"]:
            custom = panel["fieldConfig"]["defaults"].get("custom", {})
            source += check(panel, "Panel")
            source += check(panel["options"], f"{panel['type']}.Options")
            source += check(custom, f"Partial<{panel['type']}.FieldConfig>")
    (folder / "node_modules").symlink_to(libraries())
    (folder / "dashboards.ts").write_text(source)
    compiler = [program("node"), libraries() / "typescript/bin/tsc", "--noEmit", "--strict"]
    compiler += ["--skipLibCheck", "--module", "preserve", "dashboards.ts"]
    done = subprocess.run(compiler, cwd=folder, capture_output=True, text=True)
    return f"tsc failed: {done.stdout}{done.stderr}" if done.returncode else ""


def series(value: float, **labels: object) -> dict:
    point = {"sweep": "a", "env": "E", "algo": "ppo", "variant": "-", "envs_per_actor": 8} | labels
    return {"metric": {name: str(text) for name, text in point.items()}, "value": [0, str(value)]}


@pytest.mark.grafana
def test_dashboards_have_grafanas_types(tmp_path):
    assert type_errors(list(DASHBOARDS.values()), tmp_path) == ""


@pytest.mark.grafana
def test_the_type_check_sees_mistakes_at_every_level(tmp_path):
    broken = copy.deepcopy(DASHBOARDS["sweeps"])
    broken["refersh"] = "5s"
    broken["panels"][0]["options"]["mapping"] = "automatic"
    broken["panels"][0]["fieldConfig"]["defaults"]["custom"]["show"] = "lines+points"
    broken["panels"][1]["gridPos"]["width"] = 3
    errors = type_errors([broken], tmp_path)
    for mistake in ("refersh", "automatic", "lines+points", "width"):
        assert mistake in errors


@pytest.mark.parametrize("panel", PANELS.values(), ids=PANELS)
def test_what_the_types_leave_open(panel):
    # An XY chart that claims a version before 11.1 is rewritten by a migration.
    assert int(panel["pluginVersion"].split(".")[0]) > 11
    matchers = [override["matcher"] for override in panel["fieldConfig"]["overrides"]]
    matchers += [
        axis["matcher"] for one in panel["options"].get("series", []) for axis in one.values()
    ]
    assert {matcher["id"] for matcher in matchers} <= {"byName"}
    if panel["type"] != "timeseries":
        for target in panel["targets"]:
            assert (target["instant"], target["range"], target["format"]) == (True, False, "table")


@pytest.mark.parametrize("panel", PANELS.values(), ids=PANELS)
def test_panels_keep_to_what_grafanas_libraries_have_passed(panel):
    """CI does not run Grafana's checks, so extend these lists only after `make test-grafana`."""
    assert panel["type"] in SCHEMAS
    assert {step["id"] for step in panel.get("transformations", [])} <= TRANSFORMATIONS


@pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)
def test_panels_do_not_overlap(dashboard):
    cells = [
        cell
        for box in (panel["gridPos"] for panel in dashboard["panels"])
        for cell in product(
            range(box["x"], box["x"] + box["w"]), range(box["y"], box["y"] + box["h"])
        )
    ]
    assert len(cells) == len(set(cells))
    assert max(x for x, _ in cells) < 24


@pytest.mark.grafana
@pytest.mark.parametrize("index, title", [(0, "Samples per second"), (2, "Scaling efficiency")])
def test_the_first_charts_draw_a_line_per_sweep_and_env_count_over_numeric_actors(index, title):
    panel = DASHBOARDS["sweeps"]["panels"][index]
    reply = [
        series(100, actors=1),
        series(900, actors=16),  # Sorted as text, 16 would come before 2.
        series(200, actors=2),
        series(350, actors=2, envs_per_actor=32),
        series(70, actors=4, sweep="b"),
    ]
    assert (panel["title"], panel["type"]) == (title, "xychart")
    assert lines(panel, {"A": reply}) == {
        "sweep=a env=E algo=ppo variant=- envs_per_actor=8": [(1, 100), (2, 200), (16, 900)],
        "sweep=a env=E algo=ppo variant=- envs_per_actor=32": [(2, 350)],
        "sweep=b env=E algo=ppo variant=- envs_per_actor=8": [(4, 70)],
    }


@pytest.mark.grafana
def test_the_chart_by_envs_draws_a_line_per_actor_count_over_numeric_envs():
    reply = [series(envs * 10, actors=1, envs_per_actor=envs) for envs in (128, 32, 64)]
    assert lines(PANELS["Samples per second, by envs"], {"A": reply}) == {
        "sweep=a env=E algo=ppo variant=- actors=1": [(32, 320), (64, 640), (128, 1280)]
    }


@pytest.mark.grafana
def test_time_bars_stack_phases_in_order_of_actors():
    reply = [
        series(0.25, actors=16, point="16×8 a", phase="env_step"),
        series(0.75, actors=16, point="16×8 a", phase="blocked"),
        series(1, actors=2, point="2×8 a", phase="env_step"),
    ]
    [frame] = frames(PANELS["Actors' time"], {"A": reply})
    assert frame["columns"] == {
        "point\\phase": ["2×8 a", "16×8 a"],
        "env_step": [1, 0.25],
        "blocked": [0, 0.75],
    }


@pytest.mark.grafana
def test_the_table_keeps_a_point_that_has_no_interval_or_baseline():
    replies = {
        "A": [
            series(900, actors=16, bottleneck="learner"),
            series(200, actors=2, bottleneck="env"),
        ],
        "B": [series(190, actors=2)],
        "C": [series(210, actors=2)],
        "D": [],
    }
    [frame] = frames(PANELS["Points"], replies)
    columns = frame["columns"]
    assert (columns["actors"], columns["bottleneck"]) == ([2, 16], ["env", "learner"])
    assert (columns["samples/s"], columns["low"]) == ([200, 900], [190, None])


@pytest.mark.grafana
def test_an_unknown_transformation_is_an_error():
    panel = PANELS["Samples per second"] | {"transformations": [{"id": "sortby", "options": {}}]}
    with pytest.raises(AssertionError, match="sortby"):
        frames(panel, {"A": [series(1, actors=1)]})
