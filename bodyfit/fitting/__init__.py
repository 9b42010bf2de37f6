"""The loss, its solver, and tracking through a take."""
