"""The Ray runtime: one Ray actor for each role. Nothing else in rollbench imports Ray."""
