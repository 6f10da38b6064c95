"""How stages read the internal topics."""
