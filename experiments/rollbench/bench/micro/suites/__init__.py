"""The suites. Each is a module of this name that defines `SUITE`, imported only when it runs."""

NAMES = (
    "replay",
    "ppo",
    "sac",
    "inference",
    "rollout",
    "env",
    "vector",
    "loop",
)
