"""Modules that every Python process of one side loads as it starts.

An env's child process may run another Python that lacks rollbench. So these modules are copied
beside a generated `sitecustomize.py`, and they use only the standard library of Python 3.8.
"""
