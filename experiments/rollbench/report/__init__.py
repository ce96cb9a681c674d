"""Renders results as terminal output, CSV, Markdown, charts and HTML pages."""
