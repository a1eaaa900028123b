"""One run: validations, batches, engine, report, outputs."""
