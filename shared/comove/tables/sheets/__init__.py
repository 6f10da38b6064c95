"""The rules that files and frames share: which columns are times, names and values, and what their cells mean."""
