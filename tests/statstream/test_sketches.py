import numpy as np
import pytest

from comove import StatStreamParameters
from comove.pairs.filters.statstream.sketches import StructuredSketcher
from comove.pairs.filters.statstream.vectors import StructuredVectors
from comove.windows.settings import WindowSettings
from comove.windows.window import Window
from tests import oracles
from tests.samples import grouped, in_blocks, roughened
from tests.statstream import oracle


def test_the_published_example_of_a_structured_vector():
    vectors = StructuredVectors(np.array([[1], [1], [-1], [1]]), np.array([[1], [-1], [1]]), 12)
    assert vectors.expanded[:, 0].tolist() == [1, 1, -1, 1, -1, -1, 1, -1, 1, 1, -1, 1]


@pytest.mark.parametrize(("kind", "zeros"), [("signs", 0), ("sparse", 2 / 3)])
def test_vectors_keep_distances_on_average(kind, zeros):
    vectors = StructuredVectors.draw(50, 8, 10_000, kind).expanded
    assert np.abs(vectors @ vectors.T / 10_000 - np.eye(50)).max() < 0.06
    assert np.mean(vectors == 0) == pytest.approx(zeros, abs=0.01)
    assert (StructuredVectors.draw(50, 8, 30, kind).expanded == vectors[:, :30]).all()


@pytest.mark.parametrize("seed", range(40))
def test_sketches_equal_the_product_with_the_whole_vectors(seed):
    random = np.random.default_rng(seed)
    shape = {
        "window": int(random.choice([3, 16, 50, 97])),
        "every": int(random.choice([1, 3, 4, 8, 30])),
        "transform": str(random.choice(["none", "diff"])),
    }
    length = min(shape["window"], int(random.choice([1, 4, 6, 13, 40, shape["every"]])))
    vectors = StructuredVectors.draw(shape["window"], length, 7, str(random.choice(["signs", "sparse"])))
    values = roughened(random, grouped(random, 220, 9, walk=seed % 2))
    window = Window(WindowSettings(**shape), 9)
    sketcher = StructuredSketcher(window, vectors, convolve=seed % 3 == 0)
    found = [sketcher.sketches() for block in in_blocks(random, values) for _ in window.feed(block)]
    whole = oracle.full_vectors(vectors)
    for sketches, (_, recent) in zip(found, oracles.windows(values, **shape), strict=True):
        assert np.abs(sketches - np.nan_to_num(oracles.standardised(recent)).T @ whole).max() < 1e-4


def test_sketches_recover_from_a_skipped_evaluation_and_from_new_series():
    values = np.random.default_rng(0).standard_normal((150, 5))
    values[:60, 3:] = np.nan
    window, vectors = Window(WindowSettings(window=30, every=2), 3), StructuredVectors.draw(30, 7, 4)
    sketcher = StructuredSketcher(window, vectors)
    for block in (values[:60, :3], values[60:]):
        window.grow(block.shape[1])
        for step in window.feed(block):
            if step % 11:
                expected = np.nan_to_num(oracles.standardised(values[step - 29 : step + 1, : len(window)]))
                assert np.abs(sketcher.sketches() - expected.T @ vectors.expanded).max() < 1e-4


@pytest.mark.parametrize(
    ("every", "variant", "length", "pointwise"),
    [(32, "auto", 32, False), (1, "auto", 60, True), (1, "basic-window", 1, False), (32, "pointwise", 64, True)],
)
def test_the_variant_suits_the_rhythm(every, variant, length, pointwise):
    settings = WindowSettings(window=3616, every=every)
    vectors = StructuredVectors.of(settings, StatStreamParameters(variant=variant))
    assert (len(vectors.block), StructuredSketcher(Window(settings, 1), vectors).pointwise) == (length, pointwise)
