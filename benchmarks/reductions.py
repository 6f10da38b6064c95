"""Fourier, wavelet and random reductions compared: `COMOVE_DATA=... python -m benchmarks.reductions [PART ...]`.

Prints tables, and draws plots in dist/plots. The parts:

- error: the mean of |reduced distance / true distance - 1| between standardised windows of 256 steps, for 14 complex
  Fourier coefficients, 16 db2 coefficients, and 64 products with structured +-1 vectors (the mean of 5 draws).
- filtering: pruning (the share of all pairs ruled out), recall and precision under the textbook rules. Coefficients can
  only understate a distance, so they need no margin; a sketch gets 1.25 times the threshold's distance.
- phases: the time that each of comove's methods takes to update the window, reduce it, search and verify.
- tuning: parameters tuned on US stocks from 2018 to mid-2020, and run on the days from then to the end of 2022.

The first two compare all pairs of up to 1,500 random windows of each data set, but for copies and overlapping windows
of one series. The sets are US stocks (Yahoo Finance), five from DaISy (KU Leuven), Irish wind speeds (Haslett and
Raftery), exchange rates (US Federal Reserve) and EEG (Begleiter's UCI database).
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import comove
from benchmarks import reduction_plots as plots
from benchmarks import reduction_quality as quality
from benchmarks import reduction_times as times
from benchmarks.harness import heading, row, run_parts
from benchmarks.real_data import whole_stocks
from benchmarks.reduction_data import data_sets

THRESHOLDS = (0.6, 0.7, 0.8, 0.9, 0.95)
SKETCH_SIZES = (30, 80, 1000)
TIMED_METHODS = ("exact", "dft", "dwt", "sketch", "statstream")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    heading(*header)
    for entries in rows:
        row(*entries)


def percent(share: float, digits: int = 1) -> str:
    return "-" if math.isnan(share) else f"{100 * share:.{digits}f}"


def error() -> None:
    sets = data_sets()
    reductions, sketches = quality.reductions(), {size: quality.sketch(size) for size in SKETCH_SIZES}
    errors = {
        name: {label: quality.distance_error(windows, reduction) for label, reduction in reductions.items()}
        for name, windows in sets.items()
    }
    plots.distance_errors(errors)
    rows = []
    for name, windows in sets.items():
        shares = [*errors[name].values(), *(quality.distance_error(windows, sketch) for sketch in sketches.values())]
        rows.append([name, f"{len(windows.units):,}", *map(percent, shares)])
    table(["Data", "Windows", *reductions, *(f"{size:,} vectors" for size in sketches)], rows)
    plots.ratio_histograms(
        {
            name: {size: quality.distance_ratios(sets[name], sketch) for size, sketch in sketches.items()}
            for name in ("stock prices", "stock returns")
        }
    )


def filtering() -> None:
    sets, reductions = data_sets(), quality.reductions()
    results = {
        name: {label: list(quality.filtering(windows, each, THRESHOLDS)) for label, each in reductions.items()}
        for name, windows in sets.items()
    }
    for measure in ("pruning", "precision"):
        curves = {
            name: {label: [getattr(result, measure) for result in curve] for label, curve in by_label.items()}
            for name, by_label in results.items()
        }
        plots.by_threshold(measure, THRESHOLDS, curves)
    for threshold in (0.9, 0.7):
        rows = []
        for name, by_label in results.items():
            measures = zip(*(curve[THRESHOLDS.index(threshold)] for curve in by_label.values()), strict=True)
            cells = [" / ".join(percent(share, 2) for share in shares) for shares in measures]
            rows.append([name, f"{quality.true_pairs(sets[name], threshold):,}", *cells])
        table([f"Threshold {threshold}", "True pairs", "Pruning", "Recall", "Precision"], rows)


def phases() -> None:
    window, every = 3616, 32
    returns = times.market(window + 9 * every, 3000)
    shape = {"window": window, "every": every, "threshold": 0.9, "wavelet": "db2"}
    runs = {
        name: {method: times.run(values, method=method, **shape) for method in TIMED_METHODS}
        for name, values in {"returns": returns, "prices": returns.cumsum(axis=0)}.items()
    }
    plots.phase_times({name: {method: run.phases for method, run in each.items()} for name, each in runs.items()})
    rows = []
    for name, each in runs.items():
        for method, run in each.items():
            spent = [f"{1000 * seconds:,.1f}" for seconds in (*run.phases.values(), sum(run.phases.values()))]
            rows.append([name, f"`{method}`", *spent, f"{run.candidates:,.0f}", f"{run.pairs:,.0f}"])
    table(["Data", "Method", *map(str.capitalize, times.PHASES), "Total", "Candidates", "Pairs"], rows)


def tuning() -> None:
    """Tuned on the first half of the days, and run on the second."""
    prices = whole_stocks()
    earlier, later = prices[: len(prices) // 2], prices[len(prices) // 2 :]
    rows = []
    for transform in ("returns", "none"):
        shape: dict[str, Any] = {"window": 256, "every": 32, "threshold": 0.9, "transform": transform}
        choices = {"exact": shape | {"method": "exact"}}
        for method in ("sketch", "statstream"):
            choices[method] = shape | {"method": method}
            for recall in (0.999, 0.99):
                choices[f"{method}, tuned to {recall}"] = comove.tune(earlier, recall=recall, **choices[method]).options
        runs = {label: times.run(later, **options) for label, options in choices.items()}
        for label, run in runs.items():
            shares = percent(run.pairs / runs["exact"].pairs, 2), percent(run.pairs / run.candidates)
            rows.append([transform, label, *shares, f"{1000 * sum(run.phases.values()):,.0f}"])
    table(["Transform", "Method", "Recall", "Precision", "Milliseconds"], rows)


if __name__ == "__main__":
    run_parts(error, filtering, phases, tuning)
