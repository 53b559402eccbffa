"""The serving process. It relays bytes and hands copies to the worker, and does nothing else."""
