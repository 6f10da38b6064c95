"""One matrix of distances for each series. `stumpy.stumpi` keeps neighbours that have left the window."""

import numpy as np
import pandas as pd
from common import OUTPUT, read_prices, sample
from numpy.lib.stride_tricks import sliding_window_view

LENGTH, WINDOW = 20, 250

prices, rows = read_prices().ffill(limit=LENGTH // 10), []
starts, count = np.arange(len(prices) - LENGTH + 1), WINDOW - LENGTH + 1
overlapping = np.abs(starts[:, None] - starts) < LENGTH
for name in sample(prices.columns, 30):
    shapes = sliding_window_view(prices[name].to_numpy(), LENGTH)
    shapes = shapes - shapes[:, :1]
    shapes = (shapes - shapes.mean(axis=1, keepdims=True)) / np.maximum(shapes.std(axis=1, keepdims=True), 1e-145)
    energy = np.square(shapes).sum(axis=1)
    squared = energy[:, None] + energy - 2 * shapes @ shapes.T
    squared[overlapping | np.isnan(squared)] = np.inf
    last = None
    for first in range(len(starts) - count + 1):
        window = squared[first : first + count, first : first + count]
        nearest = window.min(axis=1)
        nearest[np.isinf(nearest)] = -1
        start = nearest.argmax()
        discord = first + start, first + window[start].argmin()
        if nearest[start] > -1 and discord != last:
            rows.append((first + WINDOW - 1, name, *discord, max(0, nearest[start]) ** 0.5))
        last = discord
found = pd.DataFrame(rows, columns=["time", "series", "start", "neighbor", "distance"])
found.assign(time=prices.index[found.time]).to_csv(OUTPUT, index=False)
