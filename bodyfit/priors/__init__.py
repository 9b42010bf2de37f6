"""Normalizing flows over body and hand poses."""
