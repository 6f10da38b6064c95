"""Quix Streams, keeping each stream's last value exactly once. Prints its steady rate in ticks a second."""

import os
import sys
import time

from quixstreams import Application

bootstrap, topic, group, seconds = sys.argv[1:]
app = Application(
    broker_address=bootstrap,
    consumer_group=group,
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    state_dir=f"state-{os.getpid()}",
    consumer_extra_config={"fetch.queue.backoff.ms": 10, "heartbeat.interval.ms": 500},
    loglevel="ERROR",
)
count, started = 0, None


def keep_last(tick, state):
    global count, started
    state.set("last", tick["value"])
    count += 1
    if count == 5000:
        started = time.monotonic()
    if count % 1000 == 0 and started and time.monotonic() > started + float(seconds):
        os.write(1, b"rate %d\n" % ((count - 5000) / (time.monotonic() - started)))
        os._exit(0)


app.dataframe(app.topic(topic)).update(keep_last, stateful=True)
app.run()
