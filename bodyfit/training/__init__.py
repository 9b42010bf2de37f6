"""Training the pose priors."""
