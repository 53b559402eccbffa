"""Runs a replay for a pull request: checks out and starts both versions, and publishes the result to the CI system."""
