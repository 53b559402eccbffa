"""Folds records into a report, and renders it."""
