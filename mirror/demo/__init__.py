"""A small shop service in two versions, its checkout, and a tour of the whole loop."""
