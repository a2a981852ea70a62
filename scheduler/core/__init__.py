"""A pod's way from pending to bound. It does no I/O of its own; the clock and randomness are passed in."""
