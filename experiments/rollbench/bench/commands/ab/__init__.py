"""Two versions of the user's code, which take turns in one run."""
