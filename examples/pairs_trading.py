# %% [markdown]
# # Pairs trading, step by step
#
# Run this as a script, or cell by cell in an editor that knows `# %%`. The market is made up, so that we know the
# right answer. It shows the method, and says nothing about what real prices would earn.

# %%
import numpy as np
import polars as pl

import comove

# %% [markdown]
# ## A market with a known answer
#
# 200 stocks share a market factor. Three pairs are *tethered*: the gap between their log prices keeps returning to
# zero. Three more are *lookalikes*: their daily returns are just as alike, but their gap wanders off.

# %%
DAYS, STOCKS, FORMATION_DAYS = 1500, 200, 1000
random = np.random.default_rng(1)
log_prices = (0.01 * (random.standard_normal((DAYS, 1)) + random.standard_normal((DAYS, STOCKS)))).cumsum(axis=0)
names = [f"stock.{number}" for number in range(STOCKS)]

for number, (kind, persistence) in enumerate([("tethered", 0.9)] * 3 + [("lookalike", 1.0)] * 3):
    gap = 0.004 * random.standard_normal(DAYS)
    for day in range(1, DAYS):
        gap[day] += persistence * gap[day - 1]
    log_prices[:, 2 * number + 1] = log_prices[:, 2 * number] + gap
    names[2 * number : 2 * number + 2] = f"{kind}.{number}a", f"{kind}.{number}b"

prices = pl.DataFrame(100 * np.exp(log_prices), schema=names)
# Pairs are chosen on the early days and traded on the later ones, so that no choice can see the future.
formation, trading = prices[:FORMATION_DAYS], prices[FORMATION_DAYS:]

# %% [markdown]
# ## 1. Screen by correlation
#
# Correlate returns, not prices: prices that trend correlate by chance. The screen cannot tell a tethered pair from a
# lookalike, but it leaves few pairs to test.

# %%
by_price = comove.find_pairs(formation, threshold=0.9)
by_return = comove.find_pairs(formation, threshold=0.9, transform="log-returns")
print(f"{len(by_price):,} pairs correlate in price, and {len(by_return)} in returns:")
print(pl.DataFrame({"a": list(by_return.a), "b": list(by_return.b), "correlation": by_return.correlation}))

# %% [markdown]
# ## 2. Test for cointegration
#
# Given the same screen, `find_cointegration` asks of each pair whether its spread returns to a mean. `q_value` allows
# for the number of pairs tested, and `half_life` is the days that half of a gap takes to close.

# %%
tested = comove.find_cointegration(formation, threshold=0.9, transform="log-returns", log=True)
results = pl.DataFrame({column: values.tolist() for column, values in tested.to_dict().items()})
print(results.select("a", "b", "hedge_ratio", "q_value", "half_life"))
chosen = results.filter(pl.col("q_value") < 0.01)

# %% [markdown]
# ## 3. Trade the spread
#
# Sell the spread when it is two deviations high, buy it when it is two low, and close when it crosses its mean.

# %%
ENTRY_DEVIATIONS, COST_PER_LEG = 2.0, 0.0005


def spread(frame: pl.DataFrame, pair: dict) -> np.ndarray:
    return (frame[pair["a"]].log() - pair["hedge_ratio"] * frame[pair["b"]].log() - pair["intercept"]).to_numpy()


def positions(deviations: np.ndarray) -> np.ndarray:
    """What is held at each day's close: 1 long, -1 short or 0."""
    held, position = np.zeros(len(deviations)), 0.0
    for day, deviation in enumerate(deviations):
        if abs(deviation) >= ENTRY_DEVIATIONS:
            position = -np.sign(deviation)
        elif position * deviation >= 0:
            position = 0.0
        held[day] = position
    return held


def backtest(pair: dict) -> dict:
    later = spread(trading, pair)
    held = positions(later / spread(formation, pair).std())
    # A position earns the next day's move, and not the one that led to it.
    gains = held[:-1] @ np.diff(later)
    orders = np.abs(np.diff(held, prepend=0)).sum()
    costs = orders * COST_PER_LEG * (1 + abs(pair["hedge_ratio"]))
    return {"a": pair["a"], "b": pair["b"], "orders": int(orders), "log_return": gains - costs}


outcomes = pl.DataFrame([backtest(pair) for pair in chosen.iter_rows(named=True)])
print(outcomes)

# %% [markdown]
# ## 4. Go live
#
# On Kafka, a correlation monitor with a `spread` table follows the spread of each pair that it finds, and alerts when
# one leaves its range and when it returns. `consumer.py` reads such alerts.
