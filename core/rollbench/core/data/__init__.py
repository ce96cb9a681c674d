"""The records that pass between the roles: rollouts, batches, weights and messages."""
