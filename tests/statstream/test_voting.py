import numpy as np
import pytest

import comove
from comove import StatStreamParameters
from comove.pairs.filters.settings import PairSettings
from comove.pairs.filters.statstream import voting
from comove.windows.keys import from_keys
from tests import oracles
from tests.samples import grouped
from tests.statstream import oracle


@pytest.mark.parametrize("seed", range(18))
def test_grids_elect_the_pairs_with_enough_votes(seed, monkeypatch):
    monkeypatch.setattr(voting, "_CROWDED", 1 if seed < 9 else 0)  # Many cells, then one.
    monkeypatch.setattr(voting, "_LEAST_BAND", 16)
    random = np.random.default_rng(seed)
    parameters = StatStreamParameters(
        sketch_size=12,
        group_size=1 + seed % 3,
        distance_factor=[0.2, 0.5, 1.3][seed // 3 % 3],
        vote_share=random.choice([0.1, 0.25]),
    )
    settings = PairSettings(window=9, threshold=0.95, sign=str(random.choice(["both", "positive", "negative"])))
    ballot = voting.ballot_for(settings, parameters)
    # Some lie beyond the outermost cells, and some are next to their opposites.
    sketches = grouped(random, 12, 50).T * random.choice([0.3, 2], (50, 1))
    sketches = np.vstack([sketches, random.choice([-1, 1], (20, 1)) * random.normal(sketches[:20], 0.1)])
    ids = np.sort(random.choice(1000, 70, replace=False))
    proposal = voting.vote(sketches.astype(np.float32), ids, parameters.group_size, ballot)
    votes = oracle.votes(sketches, parameters.group_size, ballot.radius, ballot.sign)
    expected = [(ids[a], ids[b]) for (a, b), count in votes.items() if count >= ballot.votes]
    assert list(zip(*from_keys(proposal.keys), strict=True)) == expected
    assert 0 < len(expected) < len(votes)


def test_votes_follow_the_share_or_else_the_recall():
    assert voting.votes_needed(StatStreamParameters(sketch_size=30, vote_share=0.3), 0.999) == 3
    # Ten fair coins show no head once in 1,024 times, and at most one 11 times.
    coins = StatStreamParameters(sketch_size=30, distance_factor=2**0.5)
    assert [voting.votes_needed(coins, recall) for recall in (0.9999, 0.999, 0.98)] == [0, 1, 2]


def differences(random, kind, length, count):
    """Directions in which a series may differ from its partner, the awkward ones for +-1 vectors among them."""
    if kind == "noise":
        return random.standard_normal((length, count))
    if kind == "seasonal":
        return np.tile(random.standard_normal((8, count)), (length // 8, 1))
    spikes = np.zeros((length, count))
    for size in (1, -1):
        spikes[random.integers(length, size=count), np.arange(count)] += size
    return spikes + 1e-6 * random.standard_normal(spikes.shape)


@pytest.mark.parametrize("vectors", ["signs", "sparse"])
@pytest.mark.parametrize(("kind", "length"), [("noise", 64), ("noise", 4), ("seasonal", 64), ("spikes", 64)])
def test_default_recall_at_the_threshold(kind, length, vectors):
    random, count, r = np.random.default_rng(0), 600, 0.9 + 1e-5
    apart = oracles.standardised(differences(random, kind, length, count))
    shared = oracles.standardised(random.standard_normal((length, count)))
    shared = oracles.standardised(shared - apart * (apart * shared).sum(axis=0))
    shared, apart = np.sqrt((1 + r) / 2) * shared, np.sqrt((1 - r) / 2) * apart
    values = np.hstack([shared + apart, (shared - apart) * random.choice([-1, 1], count)])
    parameters = StatStreamParameters(vectors=vectors, basic_window=min(8, length))
    found = comove.find_pairs(values, 0.9, method="statstream", statstream=parameters)
    assert np.sum(found.b - found.a == count) == count


def test_the_default_prunes_returns():
    found = comove.find_pairs(np.random.default_rng(0).standard_normal((256, 1000)), 0.9, method="statstream")
    assert found.summary.candidates < 0.005 * 1000 * 999 / 2


def test_a_found_pair_is_tracked_even_when_the_grids_lose_it():
    x, noise = np.random.default_rng(0).standard_normal((2, 200))
    values = np.column_stack([x, x + noise / 4 * (np.arange(200) >= 40)])
    strict = StatStreamParameters(distance_factor=0.01, vote_share=1)
    for every in (5, 40):
        found = comove.find_pairs(values, 0.9, window=40, every=every, method="statstream", statstream=strict)
        assert (found.summary.candidates, len(found)) == (1, 160 // every + 1)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"sketch_size": 40}, "multiple of group_size"),
        ({"group_size": 4}, "at most 3"),
        ({"distance_factor": 0.9}, "set vote_share too"),
        ({"distance_factor": float("nan")}, "above 0"),
        ({"vote_share": 30}, "at most 1"),
        ({"vectors": "gaussian"}, "one of signs, sparse"),
        ({"basic_window": 41}, "at most the window"),
        ({"basic_window": 3, "variant": "basic-window"}, "must divide every"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(comove.InputError, match=message):
        given = StatStreamParameters(**parameters)
        comove.find_pairs(np.eye(50), 0.9, window=40, every=4, method="statstream", statstream=given)


def test_parameters_go_with_their_method():
    with pytest.raises(comove.InputError, match="for method 'statstream'"):
        comove.PairMonitor(3, 10, threshold=0.9, statstream=StatStreamParameters())
    with pytest.raises(comove.InputError, match="must be a StatStreamParameters"):
        comove.PairMonitor(3, 10, threshold=0.9, method="statstream", statstream={"sketch_size": 30})
