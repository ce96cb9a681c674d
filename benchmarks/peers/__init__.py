"""Scripts that measure other RL libraries (the peers), each run in the peers' own virtualenv.

requirements.txt pins the libraries. The scripts check the work done against each library's own
counters.
"""
