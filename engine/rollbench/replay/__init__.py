"""The shared table between actors and learner."""
