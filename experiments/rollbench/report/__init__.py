"""Results and comparisons as terminal output, CSV, Markdown, charts and an HTML page."""
