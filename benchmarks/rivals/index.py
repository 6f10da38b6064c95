import numpy as np
from common import OUTPUT, read_prices, returns_of, standardised, taking_part

returns = taking_part(returns_of(read_prices()))
with open(OUTPUT, "wb") as file:
    np.savez(file, names=returns.columns.to_numpy(str), rows=standardised(returns).T.astype(np.float32))
