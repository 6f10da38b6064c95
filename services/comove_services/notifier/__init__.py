"""incidents -> Alertmanager and webhooks."""
