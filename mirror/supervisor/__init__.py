"""Starts the serving process and the worker, restarts them, and keeps the account of the run."""
