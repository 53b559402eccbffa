"""How the supervisor, the serving process and the worker talk to each other."""
