"""Gets the bytes: git, files, S3 and databases."""
