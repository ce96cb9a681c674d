"""Central inference: one process runs the policy's network for many actors, in batches."""
