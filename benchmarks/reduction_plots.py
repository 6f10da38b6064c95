"""The plots of `benchmarks.reductions`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from comove.base.arrays import Floats

IMAGES = Path(__file__).parent.parent / "dist/plots"
# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7")
_MARKERS = "os^D"


def _figure(width: float, height: float, rows: int = 1, columns: int = 1, **sharing: Any) -> tuple[Figure, Any]:
    figure = Figure((width, height), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False, **sharing).ravel()
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_prop_cycle(color=_COLORS)
    return figure, panels


def _save(figure: Figure, name: str) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=len(labels), frameon=False)
    IMAGES.mkdir(parents=True, exist_ok=True)
    figure.savefig(IMAGES / f"reductions-{name}.png", dpi=90, metadata={"Software": None})


def distance_errors(errors: Mapping[str, Mapping[str, float]]) -> None:
    """By data set, then by reduction."""
    figure, [panel] = _figure(10, 3.4)
    places = np.arange(len(errors))
    for index, name in enumerate(next(iter(errors.values()))):
        panel.bar(places + 0.27 * (index - 1), [row[name] for row in errors.values()], 0.25, label=name)
    panel.set_xticks(places, [name.replace(" ", "\n") for name in errors])
    panel.set_ylabel("Mean distance error")
    panel.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    _save(figure, "distance-error")


def by_threshold(measure: str, thresholds: Sequence[float], curves: Mapping[str, Mapping[str, list[float]]]) -> None:
    """By data set, then by reduction."""
    figure, panels = _figure(10, 4.4, 2, 5, sharex=True, sharey=True)
    for panel, (title, lines) in zip(panels, curves.items(), strict=True):
        for marker, (name, shares) in zip(_MARKERS, lines.items(), strict=False):
            panel.plot(thresholds, shares, marker=marker, markersize=3.5, label=name)
        panel.set_title(title, fontsize=10)
        panel.yaxis.set_major_formatter(PercentFormatter(1))
    figure.supxlabel("Threshold", fontsize=10)
    figure.supylabel(measure.capitalize(), fontsize=10)
    _save(figure, measure)


def ratio_histograms(ratios: Mapping[str, Mapping[int, Floats]]) -> None:
    """By data set, then by the size of the sketch."""
    figure, panels = _figure(10, 3, 1, len(ratios), sharey=True)
    for panel, (title, sizes) in zip(panels, ratios.items(), strict=True):
        for size, values in sizes.items():
            panel.stairs(*np.histogram(values, 100, (0.5, 1.5), density=True), linewidth=1.5, label=f"{size:,} vectors")
        panel.set(title=title, xlabel="Sketch distance / true distance")
    panels[0].set_ylabel("Density")
    _save(figure, "sketch-size")


def phase_times(times: Mapping[str, Mapping[str, Mapping[str, float]]]) -> None:
    """Seconds by data set, then by method, then by phase."""
    figure, panels = _figure(10, 3.6, 1, len(times), sharex=True, sharey=True)
    for panel, (title, methods) in zip(panels, times.items(), strict=True):
        for marker, phase in zip(_MARKERS, next(iter(methods.values())), strict=True):
            milliseconds = [1000 * phases[phase] or np.nan for phases in methods.values()]
            panel.plot(milliseconds, list(methods), marker, label=phase)
        panel.set(title=title, xlabel="Milliseconds an evaluation", xscale="log")
        panel.grid(axis="y", color="0.9")
    panels[0].invert_yaxis()
    _save(figure, "phases")
