"""Delivers a report: stores, Data Docs, JUnit and messages."""
