"""Times and durations are nanoseconds."""

SECOND = 10**9
DAY = 86400 * SECOND
NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": SECOND}
