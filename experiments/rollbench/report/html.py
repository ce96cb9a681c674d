"""A result as one HTML page that needs no network and runs no script."""

from rollbench.report.kinds import VIEWS
from rollbench.report.text import printable_lines
from rollbench.report.view import heading
from rollbench.results.figures import setting
from rollbench.results.store import Stored


def render(result: Stored) -> str:
    view = VIEWS[result.kind]
    return fill(
        "page.html.jinja",
        result=result,
        title=heading(result, view.title),
        answer=view.answer(result),
        warnings=result.warnings,
        errors=view.errors(result),
        settings={name: setting(value) for name, value in result.config.items()},
        machine=_machine(result),
        **{"sections": [], "ledger": None, "learning_chart": None, "diagnostics": {}}
        | view.page(result),
    )


def fill(template: str, **values: object) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rollbench.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=_shown,
    )
    return environment.get_template(template).render(values)


def _shown(value: object) -> object:
    """Autoescaping deals with markup; this deals with control characters and surrogates."""
    return printable_lines(value) if type(value) is str else value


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
