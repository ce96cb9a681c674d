"""Keeps the keys, tokens and passwords in a user's arguments out of everything but the env."""
