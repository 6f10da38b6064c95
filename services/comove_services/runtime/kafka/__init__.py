"""Everything that talks to a broker. `loop` drives any stage; the rest sets up, restores and observes."""
