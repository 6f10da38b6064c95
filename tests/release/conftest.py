# These scripts run under the release, and import its modules.
collect_ignore = ["recording"]
