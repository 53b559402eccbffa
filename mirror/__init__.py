"""Tee, compare, redact and replay HTTP traffic. The command line is public; these modules are not."""
