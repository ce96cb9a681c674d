"""The implementation of each command, in one module or package per command."""
