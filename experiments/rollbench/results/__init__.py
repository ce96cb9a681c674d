"""What each kind of result holds, and how results, checkpoints and policies are stored."""
