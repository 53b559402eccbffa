"""Puts a capture's requests in the order in which they are likeliest to show a change."""
