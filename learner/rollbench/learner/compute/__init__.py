"""Runs any update on a CPU or a GPU: executors, kernels and Adam."""
