"""Pictures of fits, with no GPU or display."""
