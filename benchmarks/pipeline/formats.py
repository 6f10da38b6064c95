"""Ticks a second that one core parses, for each format. No broker is needed.

python -m benchmarks.pipeline.formats
"""

import gc
import time

import numpy as np

from comove_services.protocol.stage import Batch, Source
from tests.broker.registry import running_registry
from tests.pipeline.feeds import Reading, feeds

STREAMS, FIELDS, START = 50_000, 10, 1_700_000_000_000
ARRAY, BATCH_TICKS, ROUNDS = 500, 10_000, 5


def batches(feed, in_arrays):
    """One step of every stream, in batches as large as the Kafka loop's."""
    prices = (100 * np.random.default_rng(0).random(STREAMS)).round(6).tolist()
    values = [((f"host{n // FIELDS:05}", f"field{n % FIELDS}"), price) for n, price in enumerate(prices)]
    for top in range(0, STREAMS, BATCH_TICKS):
        runs = [feed.messages(START, dict(values[at : at + ARRAY])) for at in range(top, top + BATCH_TICKS, ARRAY)]
        if in_arrays:
            runs = [[(None, b"[%s]" % b",".join(message for _, message in run))] for run in runs]
        keys, messages = zip(*(pair for run in runs for pair in run), strict=True)
        yield Batch(Source("ticks", 0), list(messages), int, keys.__getitem__, lambda _: START)


def seconds_for(parser, step):
    started = time.process_time()
    parsed = [parser.parse(batch) for batch in step]
    elapsed = time.process_time() - started
    assert sum(len(part.times) for part in parsed) == STREAMS and not any(part.refused for part in parsed)
    return elapsed


def main():
    gc.freeze()  # As in a service.
    gc.set_threshold(100_000)
    with running_registry() as registry:
        known = feeds(registry)
        for name, in_arrays in [("own", True), *((name, False) for name in known)]:
            parser = Reading(**known[name].settings).parser
            step = list(batches(known[name], in_arrays))
            seconds_for(parser, step)  # The first step admits the streams, and fetches schemas.
            rate = STREAMS / np.median([seconds_for(parser, step) for _ in range(ROUNDS)])
            print(f"{name + ', in arrays' * in_arrays:16}{rate:12,.0f} ticks a second")


if __name__ == "__main__":
    main()
