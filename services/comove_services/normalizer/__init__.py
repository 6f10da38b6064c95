"""ticks -> steps. `parser` reads messages, `clock` closes steps, `roster` gives out slots, `writer` makes blocks."""
