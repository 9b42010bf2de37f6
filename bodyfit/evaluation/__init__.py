"""Measures of how good a fit is."""
