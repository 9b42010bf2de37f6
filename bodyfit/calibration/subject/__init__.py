"""A subject's shape and marker placement, from frames of their takes."""
