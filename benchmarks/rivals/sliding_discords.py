import pandas as pd
from common import OUTPUT, read_prices, sample
from shapes import LENGTH, discord_of, squared_distances

WINDOW = 250

prices, rows, count = read_prices().ffill(limit=LENGTH // 10), [], WINDOW - LENGTH + 1
for name in sample(prices.columns, 30):
    squared, last = squared_distances(prices[name].to_numpy()), None
    for first in range(len(prices) - WINDOW + 1):
        discord = discord_of(squared[first : first + count, first : first + count])
        steps = discord and (first + discord[0], first + discord[1])
        if discord and steps != last:
            rows.append((first + WINDOW - 1, name, *steps, discord[2]))
        last = steps
found = pd.DataFrame(rows, columns=["time", "series", "start", "neighbor", "distance"])
found.assign(time=prices.index[found.time]).to_csv(OUTPUT, index=False)
