"""Where the bad rows are. A backend samples, `search` proposes, the backend counts exactly, and `choice` decides."""
