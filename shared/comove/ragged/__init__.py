"""All of a table as one window, in which each pair is compared over the steps that both series have."""
