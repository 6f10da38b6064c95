"""`comove report`, and its page."""
