"""Two replies in, differences out. Pure: the time is passed in."""
