"""Normalizers that divide the tick partitions count each tick once, whatever happens to them."""

from collections import Counter, defaultdict

import numpy as np
import pytest

from comove.kernels.names import find_or_add, hash_names
from comove_services.config.pipeline import parse_config
from comove_services.config.ticks import TICKS
from comove_services.decoding.scalars import to_msgpack
from comove_services.decoding.stream_names import NameIds
from comove_services.protocol import messages
from comove_services.protocol.stage import Assignment, Source
from comove_services.runners.local import Replica
from comove_services.stages import decoder
from comove_services.stages.catalog import DECODER, NORMALIZER
from comove_services.stages.normalizer import writer
from tests.pipeline.simulation import Simulation, tick
from tests.pipeline.test_time import finish, reasons

MONITOR = '[[discord]]\nname = "d"\nlength = 4\nwindow = 12\n'


@pytest.fixture(autouse=True)
def quick_to_retire(monkeypatch):
    monkeypatch.setattr(writer, "_ZEROS_FOR_WINDOWS", 1)


def test_names_get_the_ids_that_a_dict_would_give():
    random, table, expected = np.random.default_rng(0), NameIds(70_000), {}
    lengths = [*range(18), 31, 32, 255, 256, 65_536, 70_001]
    pool = ["".join(random.choice(list("ab\0é"), 3)) + "x" * length for length in lengths for _ in range(9)]
    pool += ["", "\0", *map(str, range(40_000))]
    for count in (0, 1, 15, 16, 300, 70_000, 300):
        names = [pool[at] for at in random.integers(len(pool) if count > 300 else 220, size=count)]
        ids = [expected.setdefault(name, len(expected)) if len(name.encode()) <= 70_000 else -1 for name in names]
        assert table.ids_of(names).tolist() == ids
    assert table.by_id == list(expected)


def test_names_whose_hashes_collide_stay_apart():
    packed = to_msgpack(["twelve bytes", "twelve bites", "twelve", "twelve bites"]) + bytes(8)
    text, spans = np.ndarray(len(packed) - 7, "<u8", packed, strides=(1,)), np.empty((4, 2), np.int64)
    hashes, ids = np.empty(4, np.uint64), np.empty(4, np.int32)
    hash_names(text, 1, np.uint64(0), spans, hashes)
    assert find_or_add(text, spans, 0 * hashes, 99, *np.zeros((2, 16), np.uint64), 0, ids) == 3
    assert ids.tolist() == [0, 1, 2, 1]


def summing(shares, partitions, seed=0, top=""):
    config = parse_config(
        f'step = "1s"\naggregate = "sum"\nkafka = {{shards = 2, partitions = {shares}}}\n{top}\n{MONITOR}'
    )
    simulation = Simulation(config, partitions, seed)
    simulation.workers = {service: simulation.workers[service] for service in (DECODER, NORMALIZER)}
    return simulation


def sums(simulation):
    return {second: {name: sum for name, sum in row.items() if sum} for second, row in simulation.steps().items()}


def figures(simulation):
    return simulation.checkpoints(NORMALIZER)[0].header.reports[0].figures


@pytest.mark.parametrize(("shares", "partitions"), [(1, 3), (4, 4), (4, 9), (4, 2)])
def test_each_tick_counts_once_as_streams_and_replicas_come_and_go(cramped, shares, partitions):
    simulation, random = summing(shares, partitions, seed=partitions), np.random.default_rng(shares)
    expected, sent = defaultdict(Counter), 0
    for second in range(700):
        # Each stream is away for long enough to lose its slot to another, and then comes back.
        for name in random.choice([f"s{second // 80 % 5}.{number}" for number in range(6)], 5):
            expected[second][name] += (value := int(random.integers(1, 9)))
            simulation.send(int(random.integers(partitions)), tick(name, second, value), *[b"?"] * (second % 50 == 0))
            sent += 1 + (second % 50 == 0)
    simulation.struggle(60)
    for replicas in (4, 2, 1):
        simulation.rebalance(DECODER, replicas)
        simulation.struggle(40)
    finish(simulation)
    found = {
        second: {name: value for name, value in row.items() if value} for second, row in simulation.steps().items()
    }
    assert found == expected
    assert reasons(simulation) == ["malformed"] * 70
    assert [figures(simulation)[f"ticks{kind}_total"] for kind in ("", "_malformed")] == [sent, 70]


def test_a_stream_that_comes_back_does_not_take_anothers_slot():
    simulation, expected = summing(1, 1, top='lateness = "0s"'), {}
    for second in range(900):
        expected[second] = {f"s{second // 300 % 2}": 1} | ({"late": 2} if second > 590 else {})
        simulation.send(0, *(tick(name, second, value) for name, value in expected[second].items()))
        if second % 30 == 0:
            simulation.settle()
    finish(simulation)
    assert simulation.normalizer.stage.registry.retirements
    found = {
        second: {name: value for name, value in row.items() if value} for second, row in simulation.steps().items()
    }
    assert found == expected


def test_columns_are_trimmed_though_a_share_has_fallen_silent(monkeypatch):
    monkeypatch.setattr(decoder, "_LEAST_TICKS", 10 * decoder._BLOCK_COST)
    simulation = summing(1, 1)
    for second in range(100):
        simulation.send(0, tick("a", second, 1) if second < 50 else b"?")
        simulation.settle()
    simulation.trim()
    assert len(simulation.logs[messages.COLUMNS, 0].values) <= 12


def test_a_decoder_does_not_gather_names_without_end():
    simulation = summing(1, 1, top="limits.streams = 10")
    for second in range(20):
        simulation.send(0, *(tick(f"{second}.{number}", second, 1) for number in range(8)))
        simulation.settle()
        assert len(simulation.workers[DECODER][0].stage._names.by_id) <= 20
    assert reasons(simulation) == ["too-many-streams"] * 150


def test_a_topic_that_only_a_newer_replica_knows_is_read_once():
    """As in a rolling restart, where old and new configs take turns."""
    simulation = summing(1, 1)
    newer = parse_config(f'step = "1s"\nkafka = {{shards = 2, partitions = 1}}\nticks.topic = ["a", "b"]\n{MONITOR}')
    other = Source(sorted(newer.tick_formats)[0], 0)
    for second in range(3):
        simulation.send(0, tick("old", second, 1))
        simulation.logs[other].values.append(tick("new", second, 1))
        stage = DECODER.stage(newer, Assignment([0], simulation.checkpoints(DECODER), ticks={other: 0}))
        worker = simulation.workers[DECODER][0]
        Replica.__init__(worker, stage, simulation.logs)
        simulation.settle()
        simulation.rebalance(DECODER)
        simulation.settle()
    simulation.logs[other].values.append(messages.END_OF_REPLAY)
    finish(simulation)
    simulation.wait(70)
    assert simulation.steps() == {second: {"old": 1, "new": 1} for second in range(3)}
    assert set(simulation.normalizer.stage.decoded) == {Source(TICKS, 0)}
