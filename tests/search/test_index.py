import shutil
import sys

import numpy as np
import pandas as pd
import pytest

from comove import InputError, SearchIndex, build_index, extend_index, find_similar, set_threads
from comove.search import part, quantiser
from comove.search.scan import over_shifts
from comove.tables.files import batches
from tests.oracles import standardised
from tests.samples import grouped, roughened
from tests.search.oracle import MERITS


def recall_of(index, queries, **options):
    found, exact = index.search_many(queries, **options), index.search_many(queries, recall=1, **options)
    for each in found:
        assert len(set(each.series)) == len(each) == options.get("top", 10)
    return np.mean([np.isin(true.series, each.series).mean() for each, true in zip(found, exact, strict=True)])


@pytest.mark.parametrize(
    "options",
    [{}, {"order": "opposed"}, {"order": "strongest"}, {"top": 40}, {"hold_out": [(20, 24)]}, {"max_shift": 1}]
    + [{"hold_out": [(first, 47)]} for first in (42, 45)],
    ids=str,
)
def test_the_look_up_finds_what_a_scan_finds(quantised, walks, options):
    assert recall_of(SearchIndex(quantised), walks[:, -100:], **options) >= 0.98


def test_the_look_up_scans_nothing_and_reports_exact_correlations(quantised, walks, monkeypatch):
    monkeypatch.delattr("comove.search.part.over_shifts")
    index = SearchIndex(quantised)
    for like in range(5):
        found = index.search(like)
        assert like not in found.series
        assert len(found) == 10
        np.testing.assert_allclose(
            found.correlation, standardised(walks[:, like]) @ standardised(walks[:, found.series]), atol=1e-6
        )
    query = np.where(np.arange(48) % 12, np.roll(walks[:, 7], -1), np.nan)
    query[-1] = np.nan
    found = index.search(query=query, max_shift=1, top=1)
    assert (found.series[0], found.shift[0], found.correlation[0]) == (7, 1, pytest.approx(1))


def test_each_query_of_a_batch_gets_the_effort_that_it_would_get_alone(quantised, walks, monkeypatch):
    index, queries, scans = SearchIndex(quantised), walks[:, -6:].copy(), []
    queries[-10:, 2] = queries[20, 4] = np.nan
    alone = [index.search(query=query, max_shift=1) for query in queries.T]
    monkeypatch.setattr(part, "over_shifts", lambda *asked, **how: scans.append(1) or over_shifts(*asked, **how))
    together = index.search_many(queries, max_shift=1)
    assert [each.series.tolist() for each in together] == [each.series.tolist() for each in alone]
    assert len(scans) == 1


def assert_threads_change_nothing(index, queries, monkeypatch):
    alone = [index.search(query=query).series for query in queries.T]
    monkeypatch.setattr(quantiser, "BYTES_WORTH_A_THREAD", 1)
    set_threads(3)
    assert np.mean([index.search(query=query).series for query in queries.T] == np.array(alone)) > 0.98


def test_threads_may_share_one_look_up(quantised, walks, monkeypatch):
    assert_threads_change_nothing(SearchIndex(quantised), walks[:, -50:], monkeypatch)


def test_noise_which_no_cell_describes_keeps_its_recall(tmp_path, monkeypatch):
    noise = np.random.default_rng(0).standard_normal((64, 12_050))
    build_index(noise[:, :12_000], tmp_path / "noise.index")
    assert recall_of(SearchIndex(tmp_path / "noise.index"), noise[:, -50:]) >= 0.98
    assert_threads_change_nothing(SearchIndex(tmp_path / "noise.index"), noise[:, -50:], monkeypatch)


def test_more_probes_than_cells_visit_them_all(quantised):
    subspace, codebooks, _, cells, codes = (part := SearchIndex(quantised).parts[0]).quantised
    scorer, count = quantiser.Scorer(codebooks, cells, codes), len(codebooks.centres)
    coordinates = part.rows[:30] @ subspace.basis
    assert np.array_equal(scorer.shortlists(coordinates, 2 * count, 5), scorer.shortlists(coordinates, count, 5))


def test_thousands_of_copies_of_one_series_can_be_indexed(tmp_path):
    build_index(np.tile([[1.0], [3], [2], [5]], 10_000), tmp_path / "copies.index")
    np.testing.assert_allclose(SearchIndex(tmp_path / "copies.index").search(0).correlation, np.ones(10))


@pytest.mark.parametrize("order", MERITS)
def test_parts_batches_and_extensions_answer_as_the_table_does(tmp_path, monkeypatch, order):
    monkeypatch.setattr(batches, "BATCH_VALUES", 500)
    random = np.random.default_rng(1)
    values = roughened(random, grouped(random, 60, 40))
    values[-1] = np.nan_to_num(values[-1], nan=1)  # Only an index carries a series on past its end.
    frame = pd.DataFrame(values, pd.date_range("2020-01-01", periods=60, tz="UTC")).add_prefix("s")
    first = build_index(frame.iloc[:, :15], tmp_path / "a.index", transform="diff")
    extension = extend_index(iter([frame.iloc[::-1, 15:20], frame.iloc[:, 20:30]]), tmp_path / "a.index")
    second = build_index(frame.iloc[:, 30:], tmp_path / "b.index", transform="diff")
    index = SearchIndex(tmp_path / "a.index", tmp_path / "b.index")
    for question in ({"like": index.parts[1].names[0]}, {"query": frame.abs().rank().sum(axis=1)}):
        found = index.search(**question, order=order, top=40)
        expected = find_similar(frame, **question, order=order, top=40, transform="diff", min_overlap=59)
        assert found.series.tolist() == expected.series.tolist()
        np.testing.assert_allclose(found.correlation, expected.correlation, atol=1e-6)
    left_out = [name for part in (first, extension, second) for name in part.with_holes + part.constant]
    assert set(left_out) == set(frame.columns) - set(expected.series)


def test_an_extension_keeps_the_cells_and_is_found(quantised, walks, tmp_path):
    path = shutil.copy(quantised, tmp_path)
    summary = extend_index(walks[:, 20_000:], path)
    assert (summary.series, summary.added) == (20_100, 100)
    old, new = SearchIndex(quantised), SearchIndex(path)
    assert np.array_equal(*(each.parts[0].quantised.codebooks.centres for each in (old, new)))
    assert [found.series[0] for found in new.search_many(walks[:, 20_000:])] == list(range(20_000, 20_100))


def test_what_does_not_fit_together_is_refused(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).random((9, 2)), columns=["a", "b"])
    plain, short, differenced = (tmp_path / name for name in ("plain", "short", "differenced"))
    build_index(frame, plain), build_index(frame[:8], short), build_index(frame, differenced, transform="diff")
    for attempt, message in (
        (lambda: SearchIndex(plain, short), "different steps"),
        (lambda: SearchIndex(plain, differenced), "transform"),
        (lambda: SearchIndex(plain, plain), "twice"),
        (lambda: SearchIndex(plain).search("c"), "no series 'c'"),
        (lambda: SearchIndex(plain).search("a", recall=0), "recall"),
        (lambda: extend_index(frame, plain), "two series named 'a'"),
        (lambda: build_index(0 * frame, plain), "nothing to index"),
    ):
        with pytest.raises(InputError, match=message):
            attempt()


def test_without_faiss_small_indexes_and_scans_work_and_the_rest_says_what_to_install(
    quantised, walks, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "faiss", None)
    quantiser._faiss.cache_clear()
    build_index(walks[:, :50], tmp_path / "small.index")
    assert len(SearchIndex(tmp_path / "small.index").search(0)) == len(SearchIndex(quantised).search(0, recall=1)) == 10
    for attempt in (lambda: SearchIndex(quantised).search(0), lambda: build_index(walks, tmp_path / "large.index")):
        with pytest.raises(InputError, match=r"comove\[index\]"):
            attempt()
