import numpy as np
import pandas as pd
from common import OUTPUT, WINDOW, read_prices, returns_of, sample, taking_part, windows_of
from linkage import clusters_of

returns, rows = returns_of(read_prices(), WINDOW), []
for window in sample(windows_of(returns), 8):
    members = taking_part(returns.iloc[window])
    shares = np.bincount(clusters_of(members)) / members.shape[1]
    rows.append((members.index[-1], -(shares * np.log2(shares)).sum(), len(shares), members.shape[1]))
pd.DataFrame(rows, columns=["time", "entropy", "clusters", "series"]).to_csv(OUTPUT, index=False)
