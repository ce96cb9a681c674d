"""The timers and counters of a run, and the raw figures that they produce."""
