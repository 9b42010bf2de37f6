"""Finding where the body passes through itself, or through another."""
