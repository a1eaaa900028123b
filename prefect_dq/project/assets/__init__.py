"""From an asset in the 1.x shape to the batches that a request chooses."""
