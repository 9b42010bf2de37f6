"""Rotations, projection, triangulation and rigid alignment."""
