"""The public calls, which `bodyfit` itself exports."""
