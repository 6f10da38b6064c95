"""The compute services. None does any I/O, and `catalog` lists them."""
