"""Orthogonal matching pursuit. Importing scikit-learn's would take longer than this does."""

import numpy as np
import pandas as pd
from common import LIKE, OUTPUT, read_prices, returns_of, standardised, taking_part

returns = taking_part(returns_of(read_prices()))
units, own = standardised(returns), returns.columns.get_loc(LIKE)
residual, picks, explained = units[:, own], [], []
for _ in range(10):
    scores = np.abs(residual @ units)
    scores[own] = 0
    picks.append(scores.argmax())
    gains = np.linalg.lstsq(units[:, picks], units[:, own])[0]
    residual = units[:, own] - units[:, picks] @ gains
    explained.append(1 - residual @ residual)
weights = gains * returns[LIKE].std() / returns.iloc[:, picks].std().to_numpy()
pd.DataFrame({"series": returns.columns[picks], "weight": weights, "explained": explained}).to_csv(OUTPUT, index=False)
