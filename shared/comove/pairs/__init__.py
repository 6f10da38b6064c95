"""Correlated pairs. A filter proposes candidates, and a verifier computes their r from the values."""
