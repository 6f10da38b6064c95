import pandas as pd
from common import OUTPUT, read_prices, returns_of, taking_part
from linkage import clusters_of

returns = taking_part(returns_of(read_prices()))
pd.DataFrame({"series": returns.columns, "cluster": clusters_of(returns)}).to_csv(OUTPUT, index=False)
