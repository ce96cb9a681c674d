"""The peers' side of the benchmarks: scripts that `environment.run` starts in their own Python."""
