"""Scores and times the redactor: `python -m bench.redaction`."""
