"""What the SQL and Spark backends share: the data stays where it is, and only totals and samples come back."""
