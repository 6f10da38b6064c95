"""The `comove` command."""
