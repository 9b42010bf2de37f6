"""Finding where the body passes through itself."""
