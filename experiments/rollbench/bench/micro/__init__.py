"""Micro-benchmarks, which time each part of the pipeline in isolation."""
