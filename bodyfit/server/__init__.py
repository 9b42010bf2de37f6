"""The evaluation server: teams upload submissions to a benchmark, and a public page ranks them."""
