"""Predicts throughput for actor counts and machines that were not measured."""
