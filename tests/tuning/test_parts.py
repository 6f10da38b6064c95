import itertools
from dataclasses import replace

import numpy as np
import pytest

from comove.pairs.filters.proposal import Request
from comove.pairs.filters.settings import PairSettings
from comove.pairs.filters.sketch import SketchFilter
from comove.pairs.filters.statstream.voting import StatStreamFilter
from comove.tuning.bootstrap import bootstrap
from comove.tuning.design import Parameter, covering_design, search
from comove.tuning.sample import PLANTED, TRUE, Excerpt, draw_sample
from comove.tuning.trials import GridTrials, StatStreamTrials, grid_vectors, statstream_vectors
from comove.windows.keys import to_keys
from comove.windows.window import Window
from tests import oracles
from tests.samples import grouped, roughened

SIGNS = ["both", "positive", "negative"]


def test_the_design_covers_every_two_values_in_few_of_the_published_1560_combinations():
    levels = [parameter.coarse for parameter in StatStreamTrials.ranges]
    design = covering_design(levels)
    assert np.prod([len(values) for values in levels]) == 1560
    assert 130 <= len(design) <= 140
    for first, second in itertools.combinations(range(4), 2):
        assert {(row[first], row[second]) for row in design} == set(itertools.product(levels[first], levels[second]))


def test_the_finer_search_reaches_a_point_between_the_coarse_values():
    factors = [Parameter(range(0, 40, 10), range(40))] * 3
    best, tried = search(factors, lambda point: (np.linalg.norm(np.subtract(point, (13, 37, 4))),))
    assert best == (13, 37, 4)
    assert tried < 40**3 / 20


def sample_of(sign, size=4000):
    """With the identity for vectors, the projections are the standardised series themselves."""
    random = np.random.default_rng(0)
    values = roughened(random, grouped(random, 120, 150))
    settings = PairSettings(window=40, every=20, threshold=0.8, transform="diff", sign=sign)
    sample = draw_sample(Excerpt(values, settings, 8, 2000), size, np.eye(40, dtype=np.float32))
    windows = oracles.windows(values, 40, 20, "diff")
    every_r = np.concatenate([oracles.correlations(recent)[np.triu_indices(150, 1)] for _, recent in windows])
    sampled_r = (sample.first * sample.second).sum(axis=1)
    return sample, oracles.strength(sampled_r, sign), oracles.strength(every_r[~np.isnan(every_r)], sign)


@pytest.mark.parametrize("sign", SIGNS)
def test_the_weighted_sample_stands_for_all_pairs(sign):
    sample, sampled, everything = sample_of(sign)
    assert sample.population[:PLANTED].sum() == len(everything)
    assert (sampled[sample.strata == TRUE] >= 0.8 - 1e-6).all()
    assert sampled[sample.strata == PLANTED] == pytest.approx(np.full(2000, 0.8), abs=1e-5)
    for level in (0.25, 0.55, 0.8, 0.9):
        share = sample.hits(sampled >= level) @ sample.weights
        assert share == pytest.approx(np.mean(everything >= level), rel=0.1)


def test_the_bootstrap_agrees_with_resampling_pairs_one_by_one():
    sample, sampled, _ = sample_of("both")
    random = np.random.default_rng(1)
    flags = sampled + 0.1 * random.standard_normal(len(sampled)) > 0.75
    members = [np.flatnonzero(sample.strata == stratum) for stratum in range(TRUE + 1)]
    recalls, precisions = [], []
    for _ in range(500):
        hits = np.array([flags[random.choice(pairs, len(pairs))].sum() for pairs in members])
        recalls.append(hits[TRUE] / len(members[TRUE]))
        precisions.append(hits[TRUE] * sample.weights[TRUE] / (hits @ sample.weights[:PLANTED]))
    for estimate, values in zip(bootstrap(sample, sample.hits(flags), [TRUE]), (recalls, precisions), strict=True):
        assert estimate.mean == pytest.approx(np.mean(values), abs=np.std(values) / 2)
        assert estimate.deviation == pytest.approx(np.std(values), rel=0.25)
        assert estimate.shortfall(estimate.mean) == pytest.approx(estimate.deviation)


@pytest.mark.parametrize("sign", SIGNS)
@pytest.mark.parametrize(
    ("method", "vectors_for", "trials_on", "scan", "points"),
    [
        ("sketch", grid_vectors, GridTrials, SketchFilter, [(1, 4, 0), (8, 6, 2), (14, 64, 1)]),
        ("statstream", statstream_vectors, StatStreamTrials, StatStreamFilter, [(40, 3, 0.9, 0.4), (30, 1, 0.1, 0.1)]),
    ],
)
def test_trials_predict_what_the_filter_proposes(method, vectors_for, trials_on, scan, points, sign):
    values = grouped(np.random.default_rng(2), 64, 120)
    settings = PairSettings(window=64, every=8, threshold=0.8, sign=sign, method=method)
    projected = oracles.standardised(values).T @ vectors_for(settings)
    a, b = np.triu_indices(120, 1)
    sample = replace(sample_of(sign, 100)[0], first=projected[a], second=projected[b], strata=np.zeros(len(a), int))
    trials = trials_on(settings, sample)
    for point in points:
        window = Window(settings, 120)
        list(window.feed(values))
        proposed = scan(trials.settings_at(point), window).propose(Request("sketch")).keys
        assert 50 < len(proposed) < len(a) / 2
        assert len(np.setxor1d(to_keys(a, b)[trials.run(point).candidates], proposed)) <= 0.005 * len(proposed)
