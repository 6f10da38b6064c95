import numpy as np
import pytest
from scipy.stats import binom

from comove import InputError, PairMonitor
from comove.search import live
from tests.oracles import prepared, standardised
from tests.samples import grouped, in_blocks, roughened
from tests.search.oracle import MERITS, all_matches, assert_matches


@pytest.fixture(autouse=True)
def sketch_small_windows(monkeypatch):
    monkeypatch.setattr(live, "FEWEST_SKETCHED_VALUES", 0)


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


def test_a_spike_since_the_last_evaluation_is_seen_and_few_series_are_checked(monkeypatch):
    values = np.random.default_rng(0).standard_normal((402, 500))
    values[-1, [3, 7]] = 100
    monitor = PairMonitor(500, 400, 8, threshold=0.9)
    monitor.update(values[:400])
    monitor.search(3)
    monitor.update(values[400:])
    monkeypatch.delattr(live, "over_shifts")
    values[-1, 3] = 90
    checked, check = [], live.kernels.correlate_chosen
    monkeypatch.setattr(
        live.kernels, "correlate_chosen", lambda ring, rows, unit: checked.extend(rows) or check(ring, rows, unit)
    )
    assert (
        monitor.search(3, top=1).series.tolist()
        == monitor.search(query=values[2:, 3], top=2).series.tolist()[1:]
        == [7]
    )
    assert len(checked) < 50


def test_the_cut_misses_less_than_once_in_ten_thousand():
    angles = np.linspace(0.001, np.pi / 2, 500)
    most_bits = np.searchsorted(live._LEAST_ANGLES, angles, side="right") - 1
    assert binom.sf(most_bits, 512, angles / np.pi).max() < 1e-4


@pytest.mark.parametrize("every", [4, 30])
@pytest.mark.parametrize("options", [{"sure_above": None}, {"order": "uncorrelated"}, {"max_shift": 2}], ids=str)
def test_other_questions_are_answered_exactly(every, options):
    values = grouped(np.random.default_rng(0), 57, 30)
    monitor = PairMonitor(30, 40, every, threshold=0.9)
    monitor.update(values)
    order = options.get("order", "correlated")
    expected = all_matches(values[-40:], values[-40:, 2], order, options.get("max_shift", 0), without=2)
    assert_matches(monitor.search(2, **options), expected, 10, order)


def test_signatures_are_kept_only_while_searches_come(monkeypatch):
    sketched, sketch = [], live.Sketcher.signatures
    monkeypatch.setattr(live.Sketcher, "signatures", lambda self: sketched.append(1) or sketch(self))
    monitor, values = PairMonitor(9, 40, 4, threshold=0.9, method="exact"), np.random.default_rng(0).random((200, 9))
    monitor.update(values)
    assert not sketched
    monitor.search(0)
    monitor.update(values)
    assert len(sketched) == 1 + 40 // 4


def test_bad_questions_are_refused():
    monitor = PairMonitor(3, 10, threshold=0.9)
    with pytest.raises(InputError, match="full window"):
        monitor.search(0)
    monitor.update(np.random.default_rng(0).random((12, 3)))
    for question, message in (({"like": 3}, "0 to 2"), ({"like": -1}, "0 to 2"), ({"query": range(12)}, "latest 10")):
        with pytest.raises(InputError, match=message):
            monitor.search(**question)
