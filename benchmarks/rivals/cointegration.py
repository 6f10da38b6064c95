import pandas as pd
from common import OUTPUT, pairs_of, read_prices, returns_of, sample, taking_part
from statsmodels.tsa.stattools import coint
from threadpoolctl import threadpool_limits

prices = read_prices()
pairs, rows = pairs_of(taking_part(returns_of(prices))), []
threadpool_limits(1)  # Threads only slow down matrices this small.
levels = prices.ffill(limit=len(prices) // 10)
for a, b in sample(list(zip(pairs.a, pairs.b, strict=True)), 20):
    both_ways = [(*coint(levels[one], levels[other])[:2], one, other) for one, other in ((a, b), (b, a))]
    rows.append(max(both_ways))
pd.DataFrame(rows, columns=["statistic", "p_value", "a", "b"]).to_csv(OUTPUT, index=False)
