"""The parts of the pipeline, each timed alone."""
