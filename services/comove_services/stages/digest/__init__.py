"""tallies -> digests: one message for all that changed at an evaluation."""
