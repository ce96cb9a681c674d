"""A result as one HTML page that needs no network and runs no script."""

import json
from importlib.resources import files
from typing import Any

from rollbench.core.timers import Phase
from rollbench.report import charts, micro_tables, profile_tables, tables
from rollbench.report.answer import answer
from rollbench.report.text import printable_lines
from rollbench.results.micro import MicroResult
from rollbench.results.profile import ProfileResult
from rollbench.results.store import Stored
from rollbench.results.sweep import Point, SweepResult
from rollbench.results.training import TrainResult

_PHASES: dict[Phase, str] = {
    "env_step": "env step",
    "reset": "reset",
    "inference": "inference",
    "transport": "transport",
    "replay": "replay",
    "update": "update",
    "blocked": "blocked",
}


def render(result: Stored) -> str:
    import jinja2

    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=_shown,
    )
    source = files("rollbench.report").joinpath("page.html.jinja").read_text("utf-8")
    return environment.from_string(source).render(
        result=result,
        title=tables.heading(result),
        errors=tables.errors(result),
        settings={name: _setting(value) for name, value in result.config.items()},
        machine=_machine(result),
        **{"warnings": [], "sections": [], "ledger": None, "learning_chart": None} | _body(result),
    )


def _body(result: Stored) -> dict[str, Any]:
    if isinstance(result, MicroResult):
        sections, lines = micro_tables.tables(result), micro_tables.summary(result)
    elif isinstance(result, ProfileResult):
        sections, lines = profile_tables.tables(result), profile_tables.summary(result)
    else:
        shared = {"ledger": tables.ledger(result), "learning_chart": charts.learning_svg(result)}
        return shared | (_sweep(result) if isinstance(result, SweepResult) else _train(result))
    return {"answer": lines, "warnings": result.warnings, "sections": sections}


def _shown(value: object) -> object:
    """Autoescaping deals with markup; this deals with control characters and surrogates."""
    return printable_lines(value) if type(value) is str else value


def _sweep(result: SweepResult) -> dict[str, Any]:
    named = [(name, p) for name, p in tables.named_points(result) if p.status != "failed"]
    sections = tables.episodes(result), tables.restarts(result), tables.hosts(result)
    return {
        "answer": answer(result),
        "warnings": result.warnings,
        "throughput_chart": charts.throughput_svg(result),
        "throughput": tables.throughput(result),
        "forecast": tables.forecast(result),
        "work": tables.work(result),
        "sections": [each for each in sections if each.rows],
        "time_to_target": tables.time_to_target(result),
        "timed": [(name, point) for name, point in named if point.time],
        "judged": [(name, point) for name, point in named if point.verdict],
        "phases": _phases([point for _, point in named]),
    }


def _train(result: TrainResult) -> dict[str, Any]:
    return {"answer": tables.training_summary(result)}


def _phases(points: list[Point]) -> dict[Phase, str]:
    """The phases that occur, in the order in which a sample passes through them."""
    seen = {phase for point in points for shares in point.time.values() for phase in shares}
    return {phase: name for phase, name in _PHASES.items() if phase in seen}


def _setting(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _machine(result: Stored) -> dict[str, str]:
    machine = result.machine
    facts = {
        "host": machine.hostname,
        "platform": machine.platform,
        "CPU": machine.cpu,
        "usable cores": f"{machine.usable_cores:g}",
        "memory": f"{machine.memory_bytes / 2**30:.1f} GiB",
        "GPUs": ", ".join(machine.gpus) or "none",
        "threads": ", ".join(f"{role} {count}" for role, count in result.threads.items()),
        "commit": machine.commit or "none",
    }
    if result.startup_seconds is not None:
        facts["start-up"] = f"{result.startup_seconds:.1f} s"
    return facts | machine.versions
