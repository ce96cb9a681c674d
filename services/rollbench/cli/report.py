"""The `report` command."""

from pathlib import Path

import click

from rollbench.cli.output import show
from rollbench.core.errors import BadInput

_FORMATS = ("table", "csv", "html", "svg", "png")


@click.command()
@click.argument("source", metavar="RESULT", type=click.Path(path_type=Path))
@click.option(
    "--format",
    "form",
    type=click.Choice(_FORMATS, case_sensitive=False),
    help="svg and png are the throughput chart alone. By default, what the suffix of --out "
    "names; table for .txt, and without one.",
)
@click.option("--csv", "as_csv", is_flag=True, help="Short for --format csv.")
@click.option("--html", "as_html", is_flag=True, help="Short for --format html.")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write to this file instead of standard output.",
)
def report(source: Path, form: str | None, as_csv: bool, as_html: bool, out: Path | None) -> None:
    """Show a stored result as a table, CSV, an HTML page or a chart.

    RESULT is the result.json of a sweep, train, micro or profile run, or its folder.
    """
    asked = {each for each in (form, "csv" * as_csv, "html" * as_html) if each}
    if len(asked) > 1:
        raise click.UsageError(f"choose one format, not {' and '.join(sorted(asked))}")
    suffix = out.suffix.lower().removeprefix(".") if out else ""
    if not asked and suffix not in (*_FORMATS, "txt", ""):
        raise click.UsageError(f"--out has the suffix .{suffix}, which is no format: give --format")
    form = asked.pop() if asked else suffix if suffix in _FORMATS else "table"
    if form in ("svg", "png") and form != suffix:
        raise click.UsageError(f"--format {form} needs --out FILE.{form}")
    try:
        _write(source, form, out)
    except OSError as error:
        if out is None:
            raise
        raise BadInput(f"cannot write {out}: {error.strerror}") from None


def _write(source: Path, form: str, out: Path | None) -> None:
    from rollbench.report import charts
    from rollbench.report.rendering import render
    from rollbench.results import folder, store

    result = store.load(source)
    stored = source / store.FILE_NAME if source.is_dir() else source
    if out:
        folder.check_export(out, result)
        if out.exists() and out.samefile(stored):
            raise BadInput(f"--out {out} would overwrite a result")

    if out and form in ("svg", "png"):
        if result.kind != "sweep":
            raise BadInput(f"a {result.kind} result has no throughput chart; try --format html")
        charts.save_throughput(result, out)
    elif out:
        store.write_text(out, render(result, form))
    elif form == "table":
        show(result, as_json=False)
    else:
        click.echo(render(result, form).encode(), nl=False)  # as bytes: the page declares UTF-8
