import numpy as np
import pandas as pd
import stumpy
from common import OUTPUT, read_prices, sample

LENGTH = 20
# STUMPY excludes lags up to ceil(length / denominator), and comove those under length.
stumpy.config.STUMPY_EXCL_ZONE_DENOM = LENGTH / (LENGTH - 1.5)

prices, rows = read_prices().ffill(limit=LENGTH // 10), []
stumpy.stump(np.arange(100.0) % 7, LENGTH)  # STUMPY compiles in every process, which must be counted only once.
for name in sample(prices.columns, 100):
    profile = stumpy.stump(prices[name].to_numpy(copy=True), LENGTH)
    distances = np.where(np.isfinite(profile.P_), profile.P_, -1)
    if distances.max() >= 0:
        rows.append((name, distances.argmax(), distances.max(), profile.I_[distances.argmax()]))
pd.DataFrame(rows, columns=["series", "start", "distance", "neighbor"]).to_csv(OUTPUT, index=False)
