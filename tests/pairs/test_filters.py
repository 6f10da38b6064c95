"""The parts of the filters that small inputs do not reach."""

import numpy as np
import pytest

import comove
from comove.kernels.tiles import Operand
from comove.pairs.filters import bound
from comove.pairs.filters.boxes import blocks_within, grid_order
from comove.pairs.filters.exhaustive import ExhaustiveFilter
from comove.pairs.filters.projection import Projection
from comove.pairs.filters.proposal import Request
from comove.pairs.filters.scan import NOTHING, Scan
from comove.pairs.filters.settings import PairSettings
from comove.pairs.filters.sketch import Sketcher, random_basis
from comove.windows.keys import from_keys, in_order, to_keys
from comove.windows.settings import SIGNS
from comove.windows.window import Window
from tests import oracles
from tests.samples import grouped, roughened


@pytest.mark.parametrize("seed", range(20))
def test_a_scan_finds_what_a_plain_product_does(seed):
    random = np.random.default_rng(seed)
    within, sign, depth = seed % 2 == 0, str(random.choice(list(SIGNS))), random.choice([1, 7, 64, 200])
    sizes = random.choice([1, 5, 16, 257, 1300], 2)
    # Small whole numbers, whose products float32 holds exactly.
    left, right = (random.integers(-3, 4, (size, depth)).astype(np.float32) for size in sizes)
    right = left if within else right
    strengths = oracles.strength(left @ right.T, sign)
    strengths = np.triu(strengths, 1) if within else strengths
    operands = Operand(left, NOTHING, NOTHING), Operand(right, NOTHING, NOTHING)
    scan, cut = Scan(*operands, np.arange(len(left)), np.arange(len(right)), within), 4 * np.sqrt(depth)
    assert scan.propose(SIGNS[sign], cut).keys.tolist() == to_keys(*np.nonzero(strengths >= cut)).tolist()
    assert strengths[from_keys(scan.propose(SIGNS[sign], 1e9).closest)].max(initial=0) == max(0, strengths.max())


@pytest.mark.parametrize("method", ["dft", "haar", "db2"])
@pytest.mark.parametrize("sign", SIGNS)
@pytest.mark.parametrize("depth", [4, 16])
def test_the_grid_misses_nothing(monkeypatch, method, sign, depth):
    monkeypatch.setattr(bound, "survey", lambda *_: bound.Survey(depth, True, 0))
    random = np.random.default_rng(depth)
    values = roughened(random, random.standard_normal((130, 900)).cumsum(axis=0))
    options = {"method": "dft"} if method == "dft" else {"method": "dwt", "wavelet": method}
    found = comove.PairMonitor(900, 70, 20, threshold=0.93, sign=sign, **options).update(values)
    for pairs, (_, window) in zip(found, oracles.windows(values, 70, 20), strict=True):
        true, missed = oracles.compare(pairs, oracles.correlations(window), 0.93, sign)
        assert true > 100 and not missed


def test_the_grid_skips_most_blocks_of_scattered_points():
    points = np.random.default_rng(0).uniform(-0.5, 0.5, (20_000, 4)).astype(np.float32)
    points = points[grid_order(points)]
    wanted = blocks_within(0.2, 1, points, points, within=False)
    assert np.mean([np.bitwise_count(wanted(top)).mean() for top in range(0, len(points), 256)]) < 0.2 * 16


@pytest.mark.parametrize("method", ["exact", "dense", "dft", "dwt"])
@pytest.mark.parametrize("room", [False, True])
def test_an_exhaustive_filter_between_two_windows_misses_nothing(method, room):
    random = np.random.default_rng(3)
    values, settings = roughened(random, grouped(random, 200, 700)), PairSettings(window=60, every=9, threshold=0.8)
    left, right = Window(settings, 300), Window(settings, 400)
    exhaustive = ExhaustiveFilter(settings, method, left, right, settings.threshold)
    for _, _, (_, window) in zip(
        left.feed(values[:, :300]), right.feed(values[:, 300:]), oracles.windows(values, 60, 9), strict=True
    ):
        true = to_keys(*np.nonzero(np.abs(oracles.correlations(window)[:300, 300:]) >= 0.8))
        assert len(true) and np.isin(true, exhaustive.propose(Request(method, sums=room)).keys).all()


def test_filters_that_share_a_window_project_it_once(monkeypatch):
    settings, projected = PairSettings(window=20, every=20, threshold=0.8), []
    monkeypatch.setattr(
        Projection, "_project", lambda self, rows, _: (projected.extend(rows), self.coordinates.fill(0))
    )
    left, right = Window(settings, 3), Window(settings, 4)
    filters = [ExhaustiveFilter(settings, "dft", *tile, 0.8) for tile in ((left, left), (left, right), (right, right))]
    for window in (left, right):
        list(window.feed(np.random.default_rng(0).standard_normal((20, len(window)))))
    for each in filters:
        each.propose(Request("dft"))
    assert len(projected) == 3 + 4


@pytest.mark.parametrize("every", [7, 30])
def test_signatures_are_the_signs_of_the_projections(every):
    random = np.random.default_rng(0)
    values, window = (
        roughened(random, grouped(random, 200, 600)),
        Window(PairSettings(window=50, every=every, threshold=1), 600),
    )
    sketcher = Sketcher(window)
    for _ in window.feed(values):
        projections = window.standardised(window.active()) @ random_basis(50)
        differing = np.unpackbits(sketcher.signatures().view(np.uint8), axis=1, bitorder="little") != (projections < 0)
        assert np.abs(projections[differing]).max(initial=0) < 1e-2


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("series", [1, 300, 70_000])
def test_keys_are_sorted_with_their_repeats(threads, series):
    comove.set_threads(threads)
    keys = to_keys(*np.random.default_rng(0).integers(series, size=(2, 200_000)))
    assert np.array_equal(in_order(np.array_split(keys, 3)), np.sort(keys))
