"""A subject's shape from a body scan."""
