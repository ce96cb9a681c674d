"""The description of a policy, and the network parts that actors and the learner share."""
