"""The actor's side of a run: loading envs, stepping them with a policy, and collecting rollouts."""
