import pytest

from comove.discords import DiscordWatch
from comove_services.config.pipeline import parse_config
from comove_services.protocol import messages
from comove_services.stages.catalog import DISCORD_MONITOR
from tests.discords.test_all_lengths import eventful
from tests.discords.test_breaks import sessions
from tests.pipeline.simulation import Simulation, step_of, tick
from tests.pipeline.test_hours import HOURS
from tests.pipeline.test_time import finish


def simulated(keys, top='step = "1s"'):
    return Simulation(parse_config(f'{top}\nkafka.shards = 2\n[[discord]]\nname = "d"\n{keys}'))


def test_alerts_with_no_length_equal_the_librarys_across_restarts():
    block, simulation = eventful(3600, seed=1), simulated("window = 256")
    for first in range(0, len(block), 400):
        simulation.send_table(list("abcde"), block[first : first + 400], end=first == 3200, first=first)
        simulation.settle()
        simulation.rebalance(DISCORD_MONITOR)
    simulation.settle()
    expected = DiscordWatch(5, window=256).update(block)
    found = simulation.public(messages.DISCORD_ALERTS)
    assert expected[-1].step > 3200
    assert sorted((step_of(a), a["stream"], a["kind"], a["score"], a["values"]) for a in found) == [
        (a.step, "abcde"[a.series], a.kind, a.score, a.values.tolist()) for a in expected
    ]


@pytest.mark.parametrize("top", ['step = "1m"', HOURS])
@pytest.mark.parametrize("keys", ["", "length = 12\nwindow = 400", "length = 12\nwindow = 400\nnormalize = false"])
def test_no_alert_comes_from_a_night(top, keys):
    block, simulation = sessions(40, steps=1300, series=2)[0], simulated(keys, top)
    block[1220, 0] += 100
    for step, row in enumerate(block.tolist()):
        second = 86_400 * (step // 40) + 60 * (step % 40)
        simulation.send(0, tick("a", second, row[0]), tick("b", second, row[1]))
    finish(simulation)
    spikes = [alert["values"][-1] for alert in simulation.public(messages.DISCORD_ALERTS)]
    assert spikes == [block[1220, 0]]
