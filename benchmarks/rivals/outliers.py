import numpy as np
import pandas as pd
from common import OUTPUT, read_prices, returns_of, taking_part

returns = taking_part(returns_of(read_prices()))
matrix = np.corrcoef(returns.to_numpy(), rowvar=False)
np.fill_diagonal(matrix, -1)
top = np.argsort(matrix.max(axis=1))[:10]
names, near = returns.columns, matrix[top].argmax(axis=1)
found = pd.DataFrame({"series": names[top], "neighbor": names[near], "correlation": matrix[top, near]})
found.to_csv(OUTPUT, index=False)
