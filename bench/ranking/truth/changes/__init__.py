"""Seeded pull requests: one fault among edits that preserve behaviour."""
