"""An alert when a pair reaches the threshold, and another when it falls 0.05 below that."""

import json

from common import OUTPUT, THRESHOLD, WINDOW, pairs_of, read_prices, returns_of, sample, taking_part, windows_of

returns, open_pairs = returns_of(read_prices(), WINDOW), set()
with open(OUTPUT, "w") as file:
    for window in sample(windows_of(returns), 8, spread=False):
        members = taking_part(returns.iloc[window])
        near = pairs_of(members, THRESHOLD - 0.05)
        r = dict(zip(zip(near.a.tolist(), near.b.tolist(), strict=True), near.correlation.tolist(), strict=True))
        formed, broken = {pair for pair in r if abs(r[pair]) >= THRESHOLD} - open_pairs, open_pairs - r.keys()
        open_pairs, ts = (open_pairs | formed) - broken, members.index[-1].value // 10**6
        for kind, pairs in (("pair.formed", formed), ("pair.broken", broken)):
            for a, b in pairs:
                print(json.dumps({"type": kind, "ts": ts, "a": a, "b": b, "correlation": r.get((a, b))}), file=file)
