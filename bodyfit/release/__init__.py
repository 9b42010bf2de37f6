"""A dataset release: fits that strangers can use without bodyfit, and nothing that should stay in the lab."""
