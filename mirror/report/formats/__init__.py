"""One module for each `--format`, each with a `render`."""
