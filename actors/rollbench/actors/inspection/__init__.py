"""Examines an env before a run: its spaces, its validity and its timing."""
