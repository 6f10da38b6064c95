"""candidates and steps -> alerts and pairs. A `partition` owns tiles, and a `tile` has the pairs of two shards."""
