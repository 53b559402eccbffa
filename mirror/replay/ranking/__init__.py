"""Orders a capture's requests so that those most likely to show a change are sent first.

`population` groups similar requests, `weights` says what their traits are worth, `hints` reads the diff and the
history, `vocabulary` matches the terms of the code with the capture's, each class in `inputs` proposes requests in its
own way, and `ranker` shares the time between those inputs.
"""
