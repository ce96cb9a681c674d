"""The `measure` command, which counts the env steps per second of a user's own trainer."""
