"""Decides whether one run is slower than another, and what changed."""
