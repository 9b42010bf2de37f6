"""Plain data: markers, views, subjects, fits and the error types."""
