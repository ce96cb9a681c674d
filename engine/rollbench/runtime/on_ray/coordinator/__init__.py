"""The control plane of a run.

It tracks the processes, lets actors collect rollouts, and passes on weights, evaluation requests
and progress.
"""
