"""The micro-benchmark suites. Each is a module that defines `SUITE`, imported only when it runs."""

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
