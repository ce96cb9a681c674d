"""`tune`: the search for the fastest way to run an env."""
