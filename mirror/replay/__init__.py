"""Sends a capture to a candidate again, within a budget."""
