"""Policies as actors run them, one kind to a file."""
