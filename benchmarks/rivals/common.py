"""What the rival scripts share. Each is run as `python SCRIPT FILE OUTPUT`, and imports nothing of comove."""

import sys
import time

import numpy as np
import pandas as pd

FILE, OUTPUT = sys.argv[1:]
WINDOW, EVERY, THRESHOLD, LIKE = 60, 5, 0.8, "A"


def read_prices():
    """As one block of float64: pandas works through a frame of 5,000 separate columns far more slowly."""
    # On a wide file, this is faster than the default, and than the pyarrow engine.
    frame = pd.read_csv(FILE, low_memory=False) if FILE.endswith(".csv") else pd.read_parquet(FILE)
    dates = pd.to_datetime(frame.iloc[:, 0])
    return pd.DataFrame(frame.iloc[:, 1:].to_numpy(float), dates, frame.columns[1:], copy=False)


def returns_of(prices, window=None):
    """A gap is filled for up to a tenth of the window."""
    filled = prices.ffill(limit=(window or len(prices) - 1) // 10)
    filled = filled.where(filled > 0)
    return (filled / filled.shift() - 1).iloc[1:]


def taking_part(frame):
    """Without the series that have a hole or are constant."""
    return frame.loc[:, np.ptp(frame.to_numpy(), axis=0) > 0]


def standardised(frame):
    centred = frame.to_numpy() - frame.to_numpy().mean(axis=0)
    centred /= np.sqrt(np.einsum("ij,ij->j", centred, centred))
    return centred


def windows_of(returns):
    return [slice(stop - WINDOW, stop) for stop in range(WINDOW, len(returns) + 1, EVERY)]


def correlated(frame, threshold=THRESHOLD):
    matrix = np.corrcoef(frame.to_numpy(), rowvar=False)
    a, b = np.divmod(np.flatnonzero((matrix >= threshold) | (matrix <= -threshold)), len(matrix))
    a, b = a[a < b], b[a < b]
    return a, b, matrix[a, b]


def pairs_of(frame, threshold=THRESHOLD):
    a, b, r = correlated(frame, threshold)
    return pd.DataFrame({"time": frame.index[-1], "a": frame.columns[a], "b": frame.columns[b], "correlation": r})


def sample(items, count, spread=True):
    """Loop over only `count` of the items, and print the seconds that the others would add."""
    chosen = items[:: max(1, len(items) // count) if spread else 1][:count]
    start = time.perf_counter()
    yield from chosen
    print((time.perf_counter() - start) * (len(items) / len(chosen) - 1))
