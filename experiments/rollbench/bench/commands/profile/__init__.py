"""The `profile` command: shows which stages and functions take the time in each role's process."""
