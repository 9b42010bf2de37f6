"""Other body models and skeletons: registering them to ours, and carrying motion across."""
