"""Every method, lags and the audit, through the three correlation stages."""

import numpy as np
import pytest

from comove.pairs import engine
from comove.pairs.estimates import Estimate
from comove.pairs.filters.proposal import Request
from comove.pairs.planner import Planner
from comove_services.config.pipeline import parse_config
from comove_services.protocol import messages
from comove_services.stages.catalog import GRID_PARTITIONER, VERIFIER
from tests import oracles
from tests.pairs.plans import plan_at_random
from tests.pipeline import scenario
from tests.pipeline.simulation import Simulation, step_of
from tests.samples import delayed

SHARDS = 3
SHAPE = {"window": 30, "every": 4, "transform": "diff"}


def configured(**options):
    keys = "\n".join(f"{key} = {value!r}" for key, value in ({"threshold": 0.85} | SHAPE | options).items())
    kafka = f"kafka.shards = {SHARDS}\nkafka.partitions = 2"
    return parse_config(f'step = "1s"\n{kafka}\n[[correlation]]\nname = "m"\n{keys}')


def simulated(names, values, moves=0, **options):
    simulation = Simulation(configured(**options), seed=moves)
    simulation.send_table(names, values)
    simulation.struggle(moves)
    simulation.settle()
    return simulation


def verifier_figures(simulation):
    checkpoints = [simulation._load(chunks).header for chunks in simulation.saved[VERIFIER].values()]
    return [report.figures for checkpoint in checkpoints for report in checkpoint.reports if report.monitor]


@pytest.fixture(scope="module")
def market():
    return scenario.market(1, steps=260, series=36)


@pytest.fixture(scope="module")
def expected(market):
    names, values = market
    return oracles.pair_alerts(values, names, 0.85, 0.8, **SHAPE)


@pytest.mark.parametrize(
    "options",
    [{"method": "dense"}, {"method": "dft"}, {"method": "dwt"}, {"method": "dwt", "wavelet": "db2"}, {}],
    ids=str,
)
def test_alerts_equal_the_oracle_through_crashes(market, expected, options):
    alerts = simulated(*market, moves=250, **options).public(messages.PAIR_ALERTS)
    assert scenario.as_events(alerts, "m") == expected
    assert not any("lag" in alert for alert in alerts)


@pytest.mark.parametrize("methods", [["exact", "dense", "dft", "dwt", "sketch", "sketch"], ["exact", "dft"]], ids=str)
def test_replicas_that_keep_changing_their_plans_lose_no_pairs(market, expected, monkeypatch, methods):
    random = np.random.default_rng(0)
    plan_at_random(monkeypatch, random, methods)
    monkeypatch.setattr(Planner, "signs", property(lambda self: self._plan.method == "sketch" or random.integers(2)))
    alerts = simulated(*market, moves=150, recall=0.999999).public(messages.PAIR_ALERTS)
    assert scenario.as_events(alerts, "m") == expected


@pytest.mark.parametrize("options", [{}, {"max_lag": 2}], ids=str)
def test_the_verifier_sketches_cores_between_shards(market, monkeypatch, options):
    expected = simulated(*market, method="exact", **options).public(messages.PAIR_ALERTS)
    plan_at_random(monkeypatch, np.random.default_rng(0), ["sketch"], cored=1)
    monkeypatch.setattr(engine, "ExhaustiveFilter", lambda *_, **__: pytest.fail("a whole tile was searched"))
    found = simulated(*market, moves=100, method="sketch", recall=0.999999, **options).public(messages.PAIR_ALERTS)
    assert sorted(map(str, found)) == sorted(map(str, expected))


@pytest.mark.parametrize(("method", "sent"), [("exact", 30 + 32), ("sketch", 46)])
def test_without_signatures_the_verifier_need_not_wait_for_the_sketcher(market, method, sent):
    simulation = simulated(market[0], market[1][:50], method=method)
    for service, step in (GRID_PARTITIONER, sent), (VERIFIER, 46):
        assert {block.header.step for block in simulation.checkpoints(service).values()} == {step}


def test_one_shard_that_plans_a_product_does_not_cost_one(market, monkeypatch):
    plans = iter(["exact", "sketch", "sketch"])

    def choose(planner):
        planner._plan, planner._signing_is_cheap = planner._plan or Estimate(next(plans), 0), True
        return Request(planner._plan.method)

    monkeypatch.setattr(Planner, "choose", choose)
    monkeypatch.setattr(engine, "ExhaustiveFilter", lambda *_, **__: pytest.fail("a whole tile was searched"))
    assert simulated(*market).public(messages.PAIR_ALERTS)


@pytest.mark.parametrize("method", ["exact", "dft", "sketch"])
def test_lagged_alerts_equal_the_oracle_through_crashes(market, method):
    names, values = market[0], delayed(np.random.default_rng(0), market[1][:150], 3)
    values[100:110, ::4] = np.nan
    expected, opened = [], set()
    order = np.argsort(names)
    recent = dict(oracles.windows(values[:, order], 33, 4, "diff", max_gap=3))
    for step, by_lag in oracles.lagged_correlations(values[:, order], max_lag=3, **SHAPE):
        sizes = np.nan_to_num(np.abs(by_lag), nan=-1)
        for a, b in zip(*np.triu_indices(len(names), 1), strict=True):
            best = sizes[:, a, b].argmax()
            if ((a, b) in opened) != (sizes[best, a, b] >= (0.8 if (a, b) in opened else 0.85)):
                lag, r = (best - 3, by_lag[best, a, b]) if sizes[best, a, b] >= 0 else (None, None)
                if (a, b) not in opened and not oracles.has_support(recent[step], a, b, r, 0.8, lag=lag, length=30):
                    continue
                opened ^= {(a, b)}
                kind = "pair.formed" if (a, b) in opened else "pair.broken"
                expected.append((step, names[order[a]], names[order[b]], kind, lag, pytest.approx(r, abs=1e-6)))
    simulation = simulated(names, values, moves=150, method=method, max_lag=3, recall=0.999999)
    alerts = simulation.public(messages.PAIR_ALERTS)
    found = [(step_of(a), a["a"], a["b"], a["type"], a.get("lag"), a["correlation"]) for a in alerts]
    assert sorted(found) == sorted(expected)
    assert {alert.get("lag") for alert in alerts} == {None, *range(-3, 4)}
    assert all("lag" in pair for pair in simulation.public(messages.PAIRS))


def test_the_audit_reports_what_a_careless_sketch_misses(market):
    one_grid = {"grid.cell_bits": 16, "grid.grids": 1, "grid.differing_bits": 100}
    careful, careless = (
        verifier_figures(simulated(market[0], market[1][:150], method="sketch", every=2, **options))
        for options in ({"recall": 0.999999}, one_grid)
    )
    assert [figures["audit_recall"] for figures in careful] == [1, 1]
    assert sum(figures["audit_pairs_total"] for figures in careful) > 20
    assert sum(f["audit_pairs_total"] for f in careless) == sum(f["audit_pairs_total"] for f in careful)
    assert min(figures["audit_recall"] for figures in careless) < 1
