"""Which series move like this one: by an exact scan, in a saved index, or in a running monitor."""
