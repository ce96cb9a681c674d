"""Sweeps, training runs and comparisons."""
