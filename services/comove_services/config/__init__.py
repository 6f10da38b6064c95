"""A pipeline's TOML file, as typed and checked sections."""
