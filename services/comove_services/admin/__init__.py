"""What an operator does to a pipeline: start it, feed it, trim it and ask how it is."""
