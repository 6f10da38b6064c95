"""Which series changed most in a period, against the time before it."""
