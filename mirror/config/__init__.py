"""Settings: parsed once from the file, the environment and flags into frozen values."""
