"""QA pages, the comparison and the viewer."""
