"""Fits in other programs' formats."""
