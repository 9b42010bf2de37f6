"""Lenses, camera poses and clock offsets."""
