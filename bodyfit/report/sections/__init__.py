"""The sections of a take's page. Each module measures one aspect of a fit, and returns a `parts.Section`."""
