"""The backend for pandas, Polars and Arrow frames, and for files."""
