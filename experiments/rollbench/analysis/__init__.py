"""Pure functions of results: statistics, verdicts, forecasts and comparisons."""
