"""One replay whose samples are spread over several processes, its shards.

An actor leaves each rollout in a shard's store, and hands off a copy whose observations are only
references. The coordinator's table orders, limits and counts those copies as it would whole
rollouts. The learner's reader then turns each of the table's draws into a batch, from the shards.
"""
