"""What each command does, in one module or package for each."""
