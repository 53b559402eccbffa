"""What ranking needs to know of every record in a capture, and the way back to the record."""
