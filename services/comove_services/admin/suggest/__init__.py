"""Writing a first config from a sample of a feed."""
