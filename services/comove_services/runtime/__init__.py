"""What every service shares: config, messages, the Kafka loop and the in-process runner."""
