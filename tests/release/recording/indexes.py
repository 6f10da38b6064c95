"""Saves an index that is scanned and one that is quantised, with the prices that they were built from."""

import gzip
import sys
from pathlib import Path

import numpy as np
import polars as pl

import comove
from comove.search import build

FOLDER = Path(sys.argv[1])
STEPS, SERIES = 25, 1000

random = np.random.default_rng(0)
moves = random.standard_normal((STEPS, 4)) @ random.standard_normal((4, SERIES))
moves += 0.3 * random.standard_normal((STEPS, SERIES))
prices = pl.DataFrame((1000 + 5 * moves.cumsum(axis=0)).round(), schema=[f"S{number}" for number in range(SERIES)])
prices = prices.cast(pl.Int32).insert_column(0, pl.Series("date", np.busday_offset("2024-01-02", np.arange(STEPS))))
(FOLDER / "prices.csv.gz").write_bytes(gzip.compress(prices.write_csv().encode(), mtime=0))

comove.build_index(prices[:, :51], FOLDER / "scanned.index", transform="diff")
build.FEWEST_QUANTISED = SERIES
comove.build_index(prices, FOLDER / "quantised.index", transform="diff")
# Or every search would be a scan, and leave the codes unread.
assert comove.SearchIndex(FOLDER / "quantised.index").parts[0].quantised.calibration.effort(0.99, 6, 0, SERIES)
