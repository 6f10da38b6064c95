"""alerts and pairs -> HTTP. `follower` fills a `Board` from Kafka, and `api` serves it with the dashboard."""
