"""Reads a GX project of any version without changing it."""
