"""The executors, kernels and optimizers that run any algorithm's update on a CPU or a GPU."""
