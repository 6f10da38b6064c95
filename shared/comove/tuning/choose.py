"""`tune`: the cheapest parameters that clear a recall and a precision on a sample of the data."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from comove.base.arguments import checked
from comove.base.arrays import Singles
from comove.base.errors import InputError, require_choice, require_count, require_memory
from comove.pairs.filters import costs
from comove.pairs.filters.parameters import StatStreamParameters
from comove.pairs.filters.settings import PairSettings
from comove.pairs.monitor import PairMonitor
from comove.tables.lengths import Length, steps_of
from comove.tables.lookup import window_for
from comove.tables.table import as_table
from comove.tuning.bootstrap import Estimate, bootstrap, pairs_needed, recall_strata
from comove.tuning.design import Point, search
from comove.tuning.result import Measured, Tuning
from comove.tuning.sample import PLANTED, TRUE, Excerpt, Sample, draw_sample
from comove.tuning.trials import GridTrials, StatStreamTrials, Trials, grid_vectors, statstream_vectors
from comove.windows.settings import Sign
from comove.windows.transforms import Transform

_FILTERS: dict[str, tuple[Callable[[PairSettings], Singles], Callable[[PairSettings, Sample], Trials]]] = {
    "sketch": (grid_vectors, GridTrials),
    "statstream": (statstream_vectors, StatStreamTrials),
}
_WINDOWS, _SERIES = 8, 2000
_GROWTH = (1, 2, 4)


class _Choice(NamedTuple):
    """Choices sort by their first three fields, best first."""

    recall_shortfall: float
    precision_shortfall: float
    cost: float
    settings: PairSettings
    recall: Estimate
    precision: Estimate


@checked
def tune(
    data: Any,
    threshold: float,
    *,
    window: Length | None = None,
    every: Length = 1,
    transform: Transform = "none",
    sign: Sign = "both",
    method: Literal["sketch", "statstream"] = "sketch",
    recall: float = PairSettings.recall,
    precision: float = 0.02,
    pairs: int = 20_000,
    max_gap: Length | None = None,
    statstream: StatStreamParameters | None = None,
) -> Tuning:
    """The cheapest parameters of `method` that meet both targets on a sample of `pairs` pairs of `data`.

    `recall` is the share of the data's pairs to find, and `precision` the least share of candidates that are
    pairs. If nothing meets both, the sample is doubled, twice at most. `statstream` gives the kind of vectors and
    the basic window, which are not searched.

    >>> import comove, numpy as np
    >>> walks = np.random.default_rng(0).standard_normal((200, 300)).cumsum(axis=0)
    >>> tuned = comove.tune(walks, 0.9, window=100, every=20, recall=0.95, pairs=2000)
    >>> tuned.passed, len(comove.find_pairs(walks, **tuned.options)) > 0
    (True, True)

    The procedure is from Cole, Shasha and Zhao, "Fast window correlations over uncooperative time series" (2005).
    """
    require_choice("method", method, _FILTERS)
    require_count("pairs", pairs, 100)
    if not 0 <= precision <= 1:
        raise InputError(f"precision must be from 0 to 1, not {precision!r}")
    table = as_table(data)
    length, stride, gap = steps_of(table, window=window, every=every, max_gap=max_gap)
    length, stride = window_for(table, length, stride, transform)
    settings = PairSettings(
        window=length,
        every=stride,
        threshold=threshold,
        transform=transform,
        sign=sign,
        method=method,
        recall=recall,
        max_gap=gap,
        statstream=statstream,
    )
    vectors_for, trials_on = _FILTERS[method]
    vectors, needed = vectors_for(settings), pairs_needed(recall)
    for growth in _GROWTH:
        size = growth * max(pairs, 2 * needed)
        require_memory(f"a sample of {size:,} pairs, to measure a recall of {recall},", 40 * size * vectors.shape[1])
        excerpt = Excerpt(table.values, settings, growth * _WINDOWS, _SERIES, table.elapsed)
        sample = draw_sample(excerpt, size, vectors)
        wanted = recall_strata(sample, recall)
        if (judged := sample.sizes[wanted].sum()) < needed:
            if growth < _GROWTH[-1]:
                continue
            raise InputError(
                f"a recall of {recall} takes {needed:,} pairs to measure, and the data gave {judged:,}:"
                " give more series or more windows. For so few, method 'exact' is fastest anyway"
            )
        best, tried = _best(trials_on(settings, sample), sample, wanted, precision)
        if passed := not (best.recall_shortfall or best.precision_shortfall):
            break
    if best.recall_shortfall:
        raise InputError(f"no parameters reach a recall of {recall} on this data: leave them at their defaults")
    planted = int(sample.sizes[PLANTED]) if PLANTED in wanted else 0
    sampled = int(sample.sizes[:PLANTED].sum()) + planted
    measured = _measure(excerpt, best.settings)
    return Tuning(
        best.settings, passed, best.recall, best.precision, measured, best.cost / 1e9, sampled, planted, tried
    )


def _best(trials: Trials, sample: Sample, wanted: list[int], least_precision: float) -> tuple[_Choice, int]:
    def judge(point: Point) -> _Choice:
        settings, trial = trials.settings_at(point), trials.run(point)
        hits = sample.hits(trial.candidates)
        recall, precision = bootstrap(sample, hits, wanted)
        cost = trial.cost + hits @ sample.weights * sample.pairs * costs.candidate(settings, costs.RESTLESS)
        # Where there are no pairs, every filter's precision is 0.
        imprecision = precision.shortfall(least_precision) if sample.sizes[TRUE] else 0.0
        return _Choice(recall.shortfall(settings.recall), imprecision, float(cost), settings, recall, precision)

    point, tried = search(trials.ranges, lambda point: judge(point)[:3])
    return judge(point), tried


def _measure(excerpt: Excerpt, settings: PairSettings) -> Measured:
    """Each window is met afresh, so no pair is found by having been tracked."""
    options = {"threshold": settings.threshold, "sign": settings.sign, "max_gap": 0}
    tuned = {"method": settings.method, "grid": settings.grid, "statstream": settings.statstream}
    counted = Measured(0, 0, 0, 0, 0)
    for values in excerpt:
        length, series = values.shape
        choices: list[dict[str, Any]] = [options | {"method": "exact"}, options | tuned]
        exact, filtered = (PairMonitor(series, length, length, **choice) for choice in choices)
        counted = replace(
            counted,
            windows=counted.windows + 1,
            series=series,
            true=counted.true + len(exact.update(values)[0]),
            found=counted.found + len(filtered.update(values)[0]),
            candidates=counted.candidates + filtered.summary.candidates,
        )
    return counted
