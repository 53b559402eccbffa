"""The benchmark of request ranking."""
