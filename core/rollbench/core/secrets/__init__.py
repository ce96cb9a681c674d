"""Hides the keys, tokens and passwords in a user's arguments from results, logs and messages."""
