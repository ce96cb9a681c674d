"""Lays out a result as GitHub-flavoured Markdown, for a comment on a pull request."""

from rollbench.report.kinds import refuse_format, view_of


def render(subject: object) -> str:
    paragraphs = view_of(subject).markdown or refuse_format(subject, "markdown")
    return "\n\n".join(filter(None, paragraphs(subject))) + "\n"
