import numpy as np
import pytest

from comove import InputError, PairMonitor
from tests.oracles import prepared, standardised
from tests.samples import grouped, in_blocks, roughened
from tests.search.oracle import MERITS, all_matches, assert_matches


@pytest.mark.parametrize(("seed", "method"), list(enumerate(["exact", "sketch", "auto"] * 2)))
def test_strong_series_are_found_at_any_step_under_any_method(seed, method):
    random = np.random.default_rng(seed)
    clean = grouped(random, 300, 200, groups=12)
    values = np.hstack([clean[:, :100], roughened(random, clean[:, 100:])])
    transform = ["none", "diff"][seed % 2]
    ready = prepared(values, transform, 6)
    monitor = PairMonitor(200, 64, 8, threshold=0.95, method=method, transform=transform)
    monitor.update(values[:65])
    end, strong = 65, 0
    for block in in_blocks(random, values[65:], longest=12):
        monitor.update(block)
        end += len(block)
        like, order = int(random.integers(100)), random.choice(["correlated", "opposed", "strongest"])
        r = standardised(ready[end - 64 : end, like]) @ standardised(ready[end - 64 : end])
        evaluated = end - (end - 64 - seed % 2) % 8
        merit = np.where(np.isnan(standardised(ready[evaluated - 64 : evaluated])[0]), np.nan, MERITS[order](r))
        own = monitor.search(query=values[end - 64 - seed % 2 : end, like], order=order, top=200)
        assert set(np.flatnonzero(merit >= 0.8)) <= set(own.series)
        merit[like] = np.nan
        found, best = monitor.search(like, order=order, top=3), np.argsort(-merit)[:3]
        assert set(best[merit[best] >= 0.8]) <= set(found.series) - {like}
        np.testing.assert_allclose(found.correlation, r[found.series], atol=1e-6)
        strong += np.count_nonzero(merit[best] >= 0.8)
    assert strong > 20


@pytest.mark.parametrize("every", [4, 30])
@pytest.mark.parametrize("options", [{}, {"sure_above": 0.8}, {"order": "uncorrelated"}, {"max_shift": 2}], ids=str)
def test_every_question_is_answered_exactly(every, options):
    values = grouped(np.random.default_rng(0), 57, 30)
    monitor = PairMonitor(30, 40, every, threshold=0.9)
    monitor.update(values)
    order = options.get("order", "correlated")
    expected = all_matches(values[-40:], values[-40:, 2], order, options.get("max_shift", 0), without=2)
    assert_matches(monitor.search(2, **options), expected, 10, order)


def test_bad_questions_are_refused():
    monitor = PairMonitor(3, 10, threshold=0.9)
    with pytest.raises(InputError, match="full window"):
        monitor.search(0)
    monitor.update(np.random.default_rng(0).random((12, 3)))
    for question, message in (({"like": 3}, "0 to 2"), ({"like": -1}, "0 to 2"), ({"query": range(12)}, "latest 10")):
        with pytest.raises(InputError, match=message):
            monitor.search(**question)
