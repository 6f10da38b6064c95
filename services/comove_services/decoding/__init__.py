"""Messages of any format -> columns of ticks, and dead letters."""
