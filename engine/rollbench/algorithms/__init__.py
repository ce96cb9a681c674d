"""The algorithms, described without importing torch, and their registry."""
