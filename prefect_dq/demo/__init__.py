"""`prefect-dq demo`: the main flow, on a sample that ships with the package."""
