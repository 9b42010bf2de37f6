"""The floor: finding its plane, how high each part of the body is above it, and what touches it."""
