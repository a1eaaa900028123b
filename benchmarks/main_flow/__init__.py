"""The main flow as two programs. Each takes a repository and an S3 URL, and prints its results as JSON."""
