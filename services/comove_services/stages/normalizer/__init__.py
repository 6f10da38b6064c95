"""ticks -> steps. `watermark` closes steps, `streams` gives out slots, and `writer` makes blocks."""
