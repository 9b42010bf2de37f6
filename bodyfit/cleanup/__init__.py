"""What a recording's labels, units and axes mean."""
