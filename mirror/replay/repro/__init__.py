"""Sends the fewest requests that show one finding, and tells whether it is still there.

`source` finds the exchanges that showed it, `sending` sends one with what it depends on, `evidence` says what the
result proves, and `run` takes those steps. `saving` writes the requests as a regression test.
"""
