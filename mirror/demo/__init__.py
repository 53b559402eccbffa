"""A small shop service in two versions, and a tour of the whole loop."""
