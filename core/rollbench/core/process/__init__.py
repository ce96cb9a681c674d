"""Starts and kills child processes, detects hangs and stalls, and lists the host's GPUs."""
