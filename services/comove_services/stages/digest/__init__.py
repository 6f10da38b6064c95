"""tallies and steps -> digests of all that changed at an evaluation, and incidents for what needs a person."""
