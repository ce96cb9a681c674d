"""One module for each kind of result, which says what its reports contain."""
