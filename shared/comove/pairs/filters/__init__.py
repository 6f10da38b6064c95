"""The ways of proposing candidates: `exact`, `dense`, `dft` and `dwt` (bounds), `sketch` and `statstream`."""
