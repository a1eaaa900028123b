"""Turns local files into frames, and frames into local files."""
