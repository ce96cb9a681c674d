"""Whether an environment will work, and what it will cost, found without starting Ray."""
