"""Faust, keeping each stream's last value exactly once. Prints its steady rate in ticks a second."""

import os
import sys
import time

import faust
import uvloop

bootstrap, topic, group, seconds = sys.argv[1:]
sys.argv[1:] = ["--quiet", "worker", "--without-web", "--loglevel", "error"]
uvloop.install()
app = faust.App(
    group,
    broker=f"kafka://{bootstrap}",
    store="memory://",
    processing_guarantee="exactly_once",
    topic_partitions=8,
    consumer_auto_offset_reset="earliest",
    stream_buffer_maxsize=65_536,
    worker_redirect_stdouts=False,
)
last = app.Table("last", partitions=8)


@app.agent(app.topic(topic, key_type=bytes))
async def keep_last(ticks):
    count, started = 0, None
    async for tick in ticks:
        last[tick["stream"]] = tick["value"]
        count += 1
        if count == 5000:
            started = time.monotonic()
        if count % 1000 == 0 and started and time.monotonic() > started + float(seconds):
            os.write(1, b"rate %d\n" % ((count - 5000) / (time.monotonic() - started)))
            os._exit(0)


app.main()
