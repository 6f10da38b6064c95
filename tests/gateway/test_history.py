"""Finding stored steps, against the values that went in."""

from unittest import mock

import numpy as np
import pytest

from comove_services.admin.history import History, NotStored
from comove_services.admin.trim import needed_from, with_history
from comove_services.config.pipeline import parse_config
from comove_services.protocol import blocks
from comove_services.protocol.messages import STEPS
from comove_services.protocol.stage import Source
from comove_services.runners.local import Log
from tests.pipeline.simulation import START, Simulation, tick

CONFIG = """
step = "1s"
lateness = "0s"
{}
[kafka]
shards = 2
partitions = 1
[[correlation]]
name = "m"
window = 10
every = 10
method = "exact"
threshold = 0.99
transform = "none"
"""
NAMES = [f"s{number}" for number in range(6)]
SECONDS = np.r_[0:400, 50_000:50_500]
TIMES = (START + 1000 * SECONDS).tolist()


class Steps:
    def __init__(self, simulation):
        self.logs, self.reads = {source: Log(log.first, list(log.values)) for source, log in simulation.logs.items()}, 0

    def offsets(self, shard):
        log = self.logs[Source(STEPS, shard)]
        return range(log.first, log.first + len(log.values))

    def read(self, shard, offsets):
        self.reads += 1
        log = self.logs[Source(STEPS, shard)]
        return ((offset, log.values[offset - log.first]) for offset in offsets)


@pytest.fixture(scope="module")
def fed():
    """s0 leaves, s1 takes its place, and s0 comes back. Blocks are of all lengths, and of many chunks."""
    random, simulation = np.random.default_rng(0), Simulation(parse_config(CONFIG.format("")))
    values = random.standard_normal((len(SECONDS), len(NAMES)))
    values[100:600, 0] = values[:300, 1] = np.nan
    for rows in np.split(np.arange(len(SECONDS)), np.r_[1:60, 60:350:7, 650:900:3]):
        for row in rows:
            present = np.flatnonzero(~np.isnan(values[row]))
            simulation.send(0, *(tick(NAMES[at], int(SECONDS[row]), values[row, at]) for at in present))
        with mock.patch.object(blocks, "CHUNK_BYTES", 300):
            simulation.catch_up(5000)
    simulation.settle()
    return simulation, values[:-1]


def test_any_period_is_read_as_it_was_sent(fed):
    simulation, values = fed
    random = np.random.default_rng(1)
    for first, last in [(0, 0), (399, 400), (0, 898), *np.sort(random.integers(0, 899, (40, 2)))]:
        history = History(simulation.config, log := Steps(simulation))
        steps = history.period(TIMES[first] - 1, TIMES[last] + 999)
        table = history.streams(steps, [*NAMES, "unknown"])
        assert steps == range(first, last + 1)
        np.testing.assert_array_equal(table.values[:, :-1], values[steps])
        assert table.times.view(np.int64).tolist() == TIMES[first : last + 1]
        assert np.isnan(table.values[:, -1]).all()
        assert log.reads < 100
    with pytest.raises(NotStored, match="run from 2023-11-14 22:13:20 UTC to 2023-11-15 12:14:58 UTC"):
        history.period(START + 1_000_000, START + 2_000_000)


@pytest.mark.parametrize(
    ("keys", "least", "most"),
    [
        ("", 899, 899),
        ('history = "100s"', 110, 260),
        ('history = "0s"', 10, 110),
        ("limits.history_bytes = 70000", 90, 260),
    ],
)
def test_trimming_keeps_history_within_its_cap_and_starts_at_a_keyframe(fed, keys, least, most):
    simulation, values = fed
    config, log = parse_config(CONFIG.format(keys)), Steps(simulation)
    needed = needed_from(config, lambda service: [each.header for each in simulation.checkpoints(service).values()])
    for source, offset in with_history(config, needed, log).items():
        assert offset <= needed[source]
        log.logs[source].trim(offset)
    history = History(config, log)
    assert all(shard.oldest.is_keyframe for shard in history.shards)
    steps = history.period(None, None)
    assert least <= len(steps) <= most
    np.testing.assert_array_equal(history.streams(steps, NAMES).values, values[steps])
