import pandas as pd
from common import LIKE, OUTPUT, read_prices, returns_of, standardised, taking_part

returns = taking_part(returns_of(read_prices()))
units = standardised(returns)
r = pd.Series(units[:, returns.columns.get_loc(LIKE)] @ units, returns.columns, name="correlation")
r.drop(LIKE).nlargest(10).to_csv(OUTPUT, index_label="series")
