"""The policies that actors use to choose actions, with one kind of policy in each file."""
