"""The replay: the buffers that hold samples between the actors and the learner."""
