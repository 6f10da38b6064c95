"""Sketch StatStream, as published: structured random vectors, and grids that vote."""
