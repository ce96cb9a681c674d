"""Finds the user's env, and describes it."""
