"""The user's settings, and the jobs that follow from them."""
