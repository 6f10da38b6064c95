"""alerts and pairs -> HTTP. `consumer` fills a `view` from Kafka, and `api` serves it with the dashboard."""
