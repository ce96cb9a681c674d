"""One module for each output format, which lays out what a view provides."""
