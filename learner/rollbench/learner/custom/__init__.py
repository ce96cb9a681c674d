"""Runs a user's own algorithm, written with plain torch. docs/training.md has the protocol."""
