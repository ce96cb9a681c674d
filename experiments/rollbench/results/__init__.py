"""The schema of each kind of result, and the files that store results, checkpoints and policies."""
