"""The `check` command: tests whether an env works and measures its cost, without starting Ray."""
