"""Modules that `ab` loads at start-up into every Python process of a version under test.

An env's child process may run another Python that lacks rollbench. So these modules are copied
beside a generated `sitecustomize.py`, and they use only the standard library of Python 3.8.
"""
