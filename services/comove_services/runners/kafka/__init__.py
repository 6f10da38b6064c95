"""The Kafka runner. `task` drives any stage; the rest connects, sets up and restores."""
