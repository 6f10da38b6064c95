import numpy as np
import pytest

from comove import InputError
from comove_services.protocol import messages
from tests.pipeline.simulation import tick
from tests.pipeline.test_time import finish, pipeline, summary

# The first tick's time is 17:13:20 in New York.
HOURS = 'step = "1m"\nhours = "17:13-17:53"\nzone = "America/New_York"'


@pytest.mark.parametrize("top", ['step = "1m"', HOURS])
def test_an_overnight_gap_forms_no_pair(top):
    simulation, random = pipeline(top=top, window=60, transform="returns"), np.random.default_rng(0)
    prices = np.full(50, 100.0)
    for day in range(3):
        for minute in range(45):
            prices *= 1 + 3e-4 * random.standard_normal(50) + 0.01 * (minute == 0)
            simulation.send(0, *(tick(f"s{n}", 86_400 * day + 60 * minute, price) for n, price in enumerate(prices)))
    simulation.struggle(100)
    finish(simulation)
    if top == HOURS:
        assert len(simulation.steps()) == 120
        assert len(simulation.public(messages.DIGEST)) == 60
        assert "750 were outside the hours" in summary(simulation)
    assert len(simulation.steps()) >= 120
    assert not simulation.public(messages.PAIR_ALERTS, messages.DEAD_LETTERS)


@pytest.mark.parametrize(
    ("top", "message"),
    [
        ('step = "1m"\nhours = "09:30-16:00"', "need a zone"),
        ('step = "1m"\nhours = "09:30-16:00"\nzone = "New York"', "time zone must be"),
        ('step = "1d"\nhours = "09:30-16:00"\nzone = "UTC"', "too long for the hours"),
        ('step = "1m"\ndays = "mon-fri"', "days need hours"),
        ('step = "1m"\nstart = "yesterday"', "start must be"),
    ],
)
def test_bad_times_in_a_config_are_refused(top, message):
    with pytest.raises(InputError, match=message):
        pipeline(top=top)
