"""Damaged messages of every format must raise nothing, nor change what their neighbours give, nor stop a normalizer."""

import math

from benchmarks.fuzz.mutations import fuzz, mutated
from tests.broker.registry import running_registry
from tests.pipeline.feeds import Feed, Reading, feeds
from tests.pipeline.simulation import START, tick
from tests.pipeline.test_decoders import figures, summing
from tests.pipeline.test_otlp import metric, point, request
from tests.pipeline.test_time import finish

VALUES = {(f"host{number // 2}", f"field{number % 2}"): 1.5 + number for number in range(6)}
# A damaged schema id is waited for, so most attempts leave it alone.
FRAME = 6


def otlp_feed(encoding):
    def messages(_, values):
        points = [point({"host": host, "of": {"values": []}}, asDouble=value) for (host, _), value in values.items()]
        metrics = metric("cpu", "gauge", *points), metric("wait", "histogram", point(count=3, sum=1.5))
        return [(None, request(encoding, each, resource={"service.name": "shop"})) for each in metrics]

    return Feed({"encoding": encoding}, messages)


def outcome(reading, pairs):
    keys, messages = zip(*pairs, strict=True)
    ticks, letters = reading.of(*messages, key=keys.__getitem__, stamp=START)
    assert not any(math.isnan(value) for _, _, value in ticks)
    return ticks, [letter.reason for letter in letters]


def decode(chance, name, reading, clean):
    pairs = [
        (key and mutated(chance, key), mutated(chance, message, FRAME * (message[0] == 0 and chance.random() < 0.999)))
        if chance.random() < 0.4
        else (key, message)
        for key, message in clean
    ]
    alone = [outcome(reading, [pair]) for pair in pairs]
    ticks, reasons = outcome(reading, pairs)
    assert ticks == [each for found, _ in alone for each in found], f"{name}: ticks differ in a batch: {pairs}"
    assert reasons == [each for _, found in alone for each in found], f"{name}: letters differ in a batch: {pairs}"


def normalize(chance):
    simulation, sent = summing(2, 2, chance.randrange(1000)), 0
    for second in range(30):
        for stream in "abcde":
            message, damage = tick(stream, second, 1), chance.random() < 0.1
            sent += not damage
            simulation.send(ord(stream) % 2, mutated(chance, message) if damage else message)
        simulation.settle()
    finish(simulation)
    kept = sum(value == 1 for row in simulation.steps().values() for value in row.values())
    assert kept >= 0.9 * sent, f"sound ticks were lost: {kept} of {sent} are in steps; {figures(simulation)}"


def main():
    with running_registry() as registry:
        known = feeds(registry) | {encoding: otlp_feed(encoding) for encoding in ("otlp", "otlp-json")}
        cases = [(name, Reading(**feed.settings), feed.messages(START, VALUES)) for name, feed in known.items()]
        fuzz(
            __doc__,
            lambda chance: normalize(chance) if chance.random() < 0.01 else decode(chance, *chance.choice(cases)),
        )


if __name__ == "__main__":
    main()
