"""A module per command, which is imported only when that command runs."""
