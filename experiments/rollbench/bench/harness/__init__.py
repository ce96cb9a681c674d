"""The code that the commands share to set up, measure and record a run."""
