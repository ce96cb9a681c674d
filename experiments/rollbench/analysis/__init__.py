"""Computes statistics, bottleneck verdicts, forecasts and comparisons from stored results."""
