"""Files, frames and arrays as one shape: steps by series, with names and times."""
