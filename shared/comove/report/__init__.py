"""A first look at a table, from several analyses."""
