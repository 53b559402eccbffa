"""The admin port, in the supervisor, and the judge: the process that holds the window and folds it."""
