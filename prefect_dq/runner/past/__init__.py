"""Which earlier runs a batch is compared with, and how."""
