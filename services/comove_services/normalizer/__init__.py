"""ticks -> steps. `parser` reads messages, `clock` decides when steps close, `roster` gives streams their slots."""
