"""The `report` command, which shows stored results as tables, pages or charts."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from rollbench.cli import progress
from rollbench.cli.options import settings_options
from rollbench.cli.output import show
from rollbench.config.forecast_settings import ReportForecast
from rollbench.core.errors import BadInput
from rollbench.report.text import printable

_FORMATS = ("table", "csv", "html", "json", "svg", "png")


@click.command(params=settings_options(model=ReportForecast))
@click.argument("source", metavar="RESULT", type=click.Path(path_type=Path))
@click.option(
    "--format",
    "form",
    type=click.Choice(_FORMATS, case_sensitive=False),
    help="The output format; svg and png give only the throughput chart. The default "
    "follows the suffix of --out, and is otherwise table.",
)
@click.option("--csv", "as_csv", is_flag=True, help="Short for --format csv.")
@click.option("--html", "as_html", is_flag=True, help="Short for --format html.")
@click.option("--json", "as_json", is_flag=True, help="Short for --format json.")
@click.option(
    "--beside",
    metavar="SWEEP",
    type=click.Path(path_type=Path),
    help="Show this rollbench sweep beside a result of measure, to compare your trainer "
    "with rollbench's.",
)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write to this file instead of standard output.",
)
def report(
    source: Path,
    form: str | None,
    as_csv: bool,
    as_html: bool,
    as_json: bool,
    beside: Path | None,
    out: Path | None,
    **flags: Any,
) -> None:
    """Show a stored result as a table, CSV, an HTML page or a chart.

    RESULT is a run's result.json or its folder. A folder that holds many runs gives their rates
    over time. With --forecast, report predicts other actor counts from a sweep or tune result,
    without measuring anything.
    """
    asked = {each for each in (form, "csv" * as_csv, "html" * as_html, "json" * as_json) if each}
    if len(asked) > 1:
        raise click.UsageError(f"choose one format, not {' and '.join(sorted(asked))}")
    suffix = out.suffix.lower().removeprefix(".") if out else ""
    if not asked and suffix not in (*_FORMATS, "txt", ""):
        raise click.UsageError(
            f"cannot tell the format from the suffix .{suffix} of --out: give --format"
        )
    form = asked.pop() if asked else suffix if suffix in _FORMATS else "table"
    if form in ("svg", "png") and form != suffix:
        raise click.UsageError(f"--format {form} needs --out FILE.{form}")
    try:
        _write(source, form, out, ReportForecast.parse(flags), beside)
    except OSError as error:
        if out is None:
            raise
        raise BadInput(f"cannot write {out}: {error.strerror}") from None


def _write(
    source: Path, form: str, out: Path | None, asked: ReportForecast, beside: Path | None
) -> None:
    from rollbench.report import charts
    from rollbench.report.rendering import render
    from rollbench.results import folder, store
    from rollbench.results.sweep import SweepResult

    if os.path.isdir(source) and not os.path.lexists(source / store.FILE_NAME):  # noqa: PTH112
        if asked.forecast or beside:
            option = "--forecast" if asked.forecast else "--beside"
            raise BadInput(f"{option} takes one run, and {source} has no {store.FILE_NAME}")
        _write_history(source, form, out)
        return
    result = store.load(source)
    if beside:
        from rollbench.analysis.trainer_verdicts import set_beside

        result = set_beside(result, store.load(beside))
    if asked.forecast:
        from rollbench.analysis.forecast.forecasting import Question, forecast
        from rollbench.analysis.forecast.inputs import swept

        result = swept(result, "--forecast")
        question = Question(asked.forecast, asked.forecast_cores, asked.forecast_learner_speedup)
        result.forecast, result.outlook = forecast(result, question)
    stored = source / store.FILE_NAME if source.is_dir() else source
    if out:
        folder.check_export(out, result)
        if out.exists() and out.samefile(stored):
            raise BadInput(f"--out {out} would overwrite a result: choose another file")

    if out and form in ("svg", "png"):
        if not (isinstance(result, SweepResult) and result.kind in ("sweep", "measure")):
            raise BadInput(f"a {result.kind} result has no throughput chart; try --format html")
        charts.save_throughput(result, out)
    elif out:
        store.write_text(out, render(result, form))
    elif form == "table":
        show(result, as_json=False)
    else:
        click.echo(render(result, form).encode(), nl=False)  # as bytes: the page declares UTF-8


def _write_history(source: Path, form: str, out: Path | None) -> None:
    from rollbench.analysis.compare.history import history
    from rollbench.report.formats import html
    from rollbench.report.rendering import render
    from rollbench.results import folder, store
    from rollbench.results.history import outlines

    def link(run: Path) -> str | None:
        """Return the URL of a run's report, relative to --out's folder or the current one."""
        page = source / run / folder.REPORT
        start = out.parent if out else Path()
        return quote(os.fsencode(os.path.relpath(page, start))) if page.is_file() else None

    runs, warnings = outlines(source)
    if not runs:
        advice = f"give a run's folder or its {store.FILE_NAME}, or a folder of runs"
        raise BadInput("\n".join([f"no result in {source} or below it: {advice}", *warnings[:5]]))
    if form in ("svg", "png"):
        raise BadInput(
            "a folder of many runs has a chart for each workload, so it cannot be one image; "
            "try --format html"
        )
    if form == "json":
        raise BadInput("a folder of many runs cannot be shown as JSON; try --csv")
    found = history(runs, warnings)
    if form == "csv":
        progress.write("".join(f"Warning: {printable(each)}\n" for each in warnings))
    elif form == "table" and not out:
        show(found, as_json=False)
        return
    text = html.render(found, link=link) if form == "html" else render(found, form)
    if out:
        folder.check_export(out, None)
        store.write_text(out, text)
    else:
        click.echo(text.encode(), nl=False)
