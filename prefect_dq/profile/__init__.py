"""Learns a suite from data."""
