"""The control plane of a run: membership, permits, weights, evaluation orders and progress."""
