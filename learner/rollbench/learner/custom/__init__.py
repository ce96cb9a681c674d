"""Runs a user's own algorithm, written with plain torch. docs/algorithms.md has the protocol."""
