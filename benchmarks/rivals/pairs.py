from common import OUTPUT, pairs_of, read_prices, returns_of, taking_part

pairs_of(taking_part(returns_of(read_prices()))).to_csv(OUTPUT, index=False)
