"""The Prefect tasks: thin, with no validation logic."""
