"""The `ab` command, which times two versions of the user's code in alternation.

The two versions, BASE and NEW, are called sides. Each side runs in its own process.
"""
