"""Lays out a result as one HTML page that needs no network and runs no script."""

import re

from rollbench.report.kinds import refuse_format, view_of
from rollbench.report.text import printable_lines


def render(subject: object, **options: object) -> str:
    """Return a result's HTML page. `options` are passed to the function that builds its page."""
    import jinja2

    view = view_of(subject)
    build = view.html or refuse_format(subject, "html")
    page = build(subject, **options)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rollbench.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=_shown,
    )
    environment.filters["with_code"] = _with_code
    return environment.get_template(page.template).render(page.values, title=view.title(subject))


def _with_code(sentence: str) -> object:
    """Escape a sentence, and set each of our commands that it quotes in backticks as code."""
    from markupsafe import Markup, escape

    escaped = str(escape(printable_lines(sentence)))
    return Markup(re.sub(r"`(rollbench [^`]*)`", r"<code>\1</code>", escaped))


def _shown(value: object) -> object:
    """Escape control characters and surrogates, which Jinja's autoescaping leaves alone."""
    return printable_lines(value) if type(value) is str else value
