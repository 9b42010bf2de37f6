"""The six terms of the loss, one a file."""
