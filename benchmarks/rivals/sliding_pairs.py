import pandas as pd
from common import OUTPUT, WINDOW, pairs_of, read_prices, returns_of, sample, taking_part, windows_of

returns = returns_of(read_prices(), WINDOW)
found = [pairs_of(taking_part(returns.iloc[window])) for window in sample(windows_of(returns), 8)]
pd.concat(found).to_csv(OUTPUT, index=False)
