import pandas as pd
from common import OUTPUT, read_prices, sample
from shapes import LENGTH, discord_of, squared_distances

prices, rows = read_prices().ffill(limit=LENGTH // 10), []
for name in sample(prices.columns, 200):
    if discord := discord_of(squared_distances(prices[name].to_numpy())):
        rows.append((name, *discord))
pd.DataFrame(rows, columns=["series", "start", "neighbor", "distance"]).to_csv(OUTPUT, index=False)
