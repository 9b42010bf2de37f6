"""A subject's shape and marker placement."""
