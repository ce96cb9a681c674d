"""The `tune` command: searches for the settings that run an env fastest."""
