"""The user's settings, and the jobs that are built from them."""
