"""How the user's classes and functions are named, imported and sent to other hosts."""
