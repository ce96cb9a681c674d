"""The code that runs inside a measured command's own Python processes.

Each process imports a copy of this package through a `sitecustomize` module. The command may have
another Python environment, so the package uses relative imports and only the standard library of
Python 3.8.
"""
