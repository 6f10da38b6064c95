"""Reading users' files: text or Parquet into a frame, its time column, and its wide or long shape."""
