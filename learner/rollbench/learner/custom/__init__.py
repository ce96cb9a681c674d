"""Runs a user's own algorithm, written in plain torch. docs/algorithms.md has the protocol."""
