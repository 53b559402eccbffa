"""A pseudonym is a keyed function of the whole canonical value, rendered into the value's shape.

Stored captures depend on every function here: tests/redact/test_pseudonyms.py pins them.
"""

SCHEME = 1  # a value's pseudonym changes only with this number
