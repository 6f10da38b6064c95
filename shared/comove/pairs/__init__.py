"""Correlated pairs. A window's moments feed a filter, which proposes candidates to an exact follower."""
