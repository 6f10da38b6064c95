"""Single linkage on correlations, in memory that is linear in the series."""
