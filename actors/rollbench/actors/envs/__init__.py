"""Loads the user's env, adapts it to Gymnasium's API, and describes its spaces."""
