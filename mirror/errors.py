"""The error that ends a command with exit code 2."""


class UsageError(Exception):
    """A bad call, config or input file. The message is one line, names the mend and holds no traffic."""
