"""A pair needs more than one step."""

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import comove
from comove.pairs.filters.proposal import Request
from comove.pairs.filters.settings import METHODS, PairSettings
from comove.pairs.hysteresis import Hysteresis
from comove.windows.window import Window
from comove_cli.main import comove as command
from tests import oracles
from tests.samples import delayed, grouped, roughened, with_market


def with_shocks(random, values):
    """Now and then, a few series jump together, by anything up to a huge amount."""
    for step in random.integers(len(values), size=len(values) // 12):
        values[step, random.random(values.shape[1]) < 0.4] += random.choice([4, 8, 30, 1e4])
    return values


def listed(pairs):
    return list(zip(pairs.a.tolist(), pairs.b.tolist(), pairs.lag.tolist(), strict=True))


def assert_as_the_oracle(values, window, release, method="exact", **options):
    """Return how many pairs have support, and how many lack it."""
    shape, remove, max_lag = {"threshold": 0.7, "every": 3} | options, options.get("remove"), options.get("max_lag", 0)
    plain = comove.PairMonitor(values.shape[1], window, method=method, **shape).update(values)
    monitor = comove.PairMonitor(values.shape[1], window, method=method, support=True, release=release, **shape)
    recents = oracles.windows(values, window + max_lag, shape["every"], max_gap=window // 10)
    for every_pair, supported, (_, recent) in zip(plain, monitor.update(values), recents, strict=True):
        assert listed(supported) == [
            (a, b, lag)
            for (a, b, lag), r in zip(listed(every_pair), every_pair.correlation, strict=True)
            if oracles.has_support(recent, a, b, r, release, remove, lag, window)
        ]
    assert monitor.summary.pairs + monitor.summary.unsupported == sum(map(len, plain))
    return monitor.summary.pairs, monitor.summary.unsupported


@pytest.mark.parametrize("remove", [None, "mean", 0])
@pytest.mark.parametrize("max_lag", [0, 2])
@pytest.mark.parametrize(("window", "release", "sign"), [(8, 0.4, "both"), (30, 0.65, "both"), (70, 0.7, "negative")])
def test_it_is_leaving_out_each_step_in_turn(remove, max_lag, window, release, sign):
    random = np.random.default_rng(window + max_lag)
    values = with_market(random, grouped(random, 130, 12, groups=2), 0 if remove is None else 2)
    values = delayed(random, with_shocks(random, values) * random.choice([-1, 1], 12), max_lag)
    assert min(assert_as_the_oracle(values, window, release, remove=remove, max_lag=max_lag, sign=sign)) > 0


@pytest.mark.parametrize("method", METHODS)
def test_under_every_method_on_rough_data(method):
    random = np.random.default_rng(METHODS.index(method))
    values = roughened(random, with_shocks(random, grouped(random, 150, 14, groups=2)))
    assert min(assert_as_the_oracle(values, 25, 0.65, method)) > 0


@pytest.mark.parametrize("remove", [None, 0])
def test_counts_that_are_mostly_zero(remove):
    random = np.random.default_rng(0)
    values = (random.random((200, 1)) < 0.12) * (random.random((200, 8)) < 0.8) * random.integers(1, 3, (200, 8))
    assert min(assert_as_the_oracle(values.astype(float), 20, 0.5, remove=remove)) > 0


def test_the_edges():
    x, y = np.random.default_rng(0).standard_normal((2, 40))
    spike = np.arange(40) == 7

    def has_support(*series, threshold=0.9, **options):
        assert len(comove.find_pairs(np.column_stack(series), threshold, **options)) == 1
        return len(comove.find_pairs(np.column_stack(series), threshold, support=True, **options)) == 1

    assert has_support(x + 1e13 * spike, x + 1e13 * spike + y / 10)
    assert not has_support(x + 1e13 * spike, y + 1e13 * spike)
    assert not has_support(1.0 * spike, 2.0 * spike, release=0), "constant without the step"
    assert not has_support(x + 100 * spike, 100 * spike - x), "the other steps say the opposite"
    assert has_support(x, 2 * x, threshold=1, release=1)
    # The index's one jump sets both betas, and so leaves the index itself in both residuals.
    index = np.random.default_rng(1).standard_normal(40)
    assert not has_support(x + 9 * index, y + 9 * index, index + 1e3 * spike, remove=2)
    with pytest.raises(comove.InputError, match="at least 3"):
        comove.PairMonitor(2, 2, threshold=0.9, support=True)


def test_an_open_pair_needs_no_support():
    values = np.random.default_rng(0).standard_normal((90, 2))
    values[:30, 1] = values[:30, 0]
    values[30] = 100
    settings = PairSettings(window=20, threshold=0.9, support=True)
    for first, expected in ((0, [(19, 1, 0), (50, 0, 1)]), (28, [])):
        window = Window(settings, 2)
        hysteresis = Hysteresis(settings, window, window)
        changes = [(step, hysteresis.update(Request("exact"))) for step in window.feed(values[first:])]
        counts = [(step, len(each.formed), len(each.fell)) for step, each in changes]
        assert [count for count in counts if any(count[1:])] == expected


def test_the_command_lists_plain_pairs_unless_asked(tmp_path):
    values = np.random.default_rng(0).standard_normal((50, 4))
    values[:, 1] = 2 * values[:, 0]
    values[20, 2:] = 50
    pl.DataFrame(values, schema=list("abcd")).write_csv(path := tmp_path / "a.csv")
    plain, supported = (
        CliRunner().invoke(command, ["pairs", str(path), "--threshold", "0.9", *more]) for more in ([], ["--support"])
    )
    assert ",c,d," in plain.stdout and ",c,d," not in supported.stdout and ",a,b," in supported.stdout
    assert "Left out for resting on one step: 1 pair." in supported.stderr
