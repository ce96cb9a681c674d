"""Wires actors, replay and learner together: in one process, or on Ray."""
