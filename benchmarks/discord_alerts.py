"""How often discords are right at the default settings, and how often they cry wolf.

The labels are those of Numenta's NAB and of the UCR Anomaly Archive (Wu and Keogh). A cross-validated figure scores
each file with the constants that did best on the others.
"""

import json
import re
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import polars as pl

from benchmarks.harness import heading, row, timed
from benchmarks.real_data import data_path, server_cpu
from comove import find_discords
from comove.base.arrays import Flags, Floats, Ints
from comove.discords import DiscordWatch, all_lengths, vote

FIXED = {"length": 100, "window": 2000}
RULES = {"of_range": (0.015, 0.02, 0.03, 0.04, 0.06), "of_change": (0.3, 0.45, 0.7), "most_range": (2.0, 5.0, 20.0)}
MOST_OTHERS, TOP = 40, 5


class Labelled(NamedTuple):
    """A UCR series. Several are cut from one `recording`, so those are left out together."""

    values: Floats
    recording: str
    clean: int
    first: int
    last: int

    def is_near(self, steps: Ints) -> Flags:
        slack = max(100, self.last - self.first + 1)
        return (self.first - slack <= steps) & (steps <= self.last + slack)

    def is_found(self, starts: Ints, lengths: Ints) -> bool:
        """By the middle of the best discord that ends after the clean start."""
        return bool(self.is_near((starts + lengths // 2)[starts + lengths > self.clean][:1]).any())


@cache
def ucr_series() -> list[Labelled]:
    frame, found = pl.read_parquet(data_path("ucr_anomaly/even_numbers.parquet")), []
    for (name,), group in frame.group_by("series", maintain_order=True):
        *_, title, clean, first, last = name.removesuffix(".txt").split("_")
        recording = re.sub(r"^(DISTORTED|NOISE)|\d+$", "", title)
        found.append(Labelled(group["value"].to_numpy().astype(float), recording, int(clean), int(first), int(last)))
    return found


@cache
def nab_series() -> list[tuple[Floats, list[list[int]]]]:
    """Each file's values, and its windows' first and last rows."""
    labels, found = json.loads(data_path("nab/combined_windows.json").read_text()), []
    for path in sorted(data_path("nab").glob("*/*.csv")):
        frame = pl.read_csv(path, infer_schema_length=None)
        stamps, windows = frame["timestamp"].to_list(), labels[f"{path.parent.name}/{path.name}"]
        found.append((frame["value"].to_numpy(), [[stamps.index(stamp[:19]) for stamp in ends] for ends in windows]))
    return found


def alert_steps(values: Floats, **settings: Any) -> Ints:
    block = values.reshape(len(values), -1)
    return np.array([alert.step for alert in DiscordWatch(block.shape[1], **settings).update(block)], int)


def rules(grid: dict[str, tuple[float, ...]]) -> Iterator[None]:
    """Puts each combination in force in turn."""
    for values in product(*grid.values()):
        with patch.object(all_lengths, "RULE", all_lengths.RULE._replace(**dict(zip(grid, values, strict=True)))):
            yield


def nab_points(steps: Ints, rows: int, windows: list[list[int]]) -> list[float]:
    """By NAB's standard profile: the points above silence, the most there are, windows hit, and false alarms."""
    probation = min(750, int(0.15 * rows))
    steps = steps[steps >= probation]
    points, most, hit, penalty, false = 0.0, 0, 0, np.ones(len(steps)), np.ones(len(steps), bool)
    for first, last in windows:
        within, after = (first <= steps) & (steps <= last), (steps - last) / (last - first)
        penalty = np.where(after <= 0, penalty, np.where(after > 3, 1, np.tanh(2.5 * after)))
        false &= ~within
        most += 1 + (last >= probation)
        if within.any():
            hit += 1
            points += 1 + np.tanh(2.5 * (last + 1 - steps[within].min()) / (last + 1 - first)) / np.tanh(2.5)
    return [points - 0.11 * penalty[false].sum(), most, hit, false.sum()]


def nab() -> None:
    def by_file(**settings: Any) -> Floats:
        return np.array([nab_points(alert_steps(each, **settings), len(each), spans) for each, spans in nab_series()])

    def show(label: str, files: Floats) -> None:
        points, most, hit, false = files.sum(axis=0)
        row(label, f"{100 * points / most:.1f}", int(hit), int(false))

    heading(f"NAB, {len(nab_series())} files", "Score", "Windows hit", "False alarms")
    show("length 100, window 2,000", by_file(**FIXED))
    show("no length", by_file())
    tried = np.array([by_file() for _ in rules(RULES)])
    others = tried[:, :, 0].sum(axis=1, keepdims=True) - tried[:, :, 0]
    show(f"cross-validated over {len(tried)} rules", tried[others.argmax(axis=0), np.arange(tried.shape[1])])
    show("the median of those rules", tried[np.argsort(tried[:, :, 0].sum(axis=1))[len(tried) // 2]])


def left_out(tried: Floats) -> Floats:
    """`tried` is choices x UCR series x (found, other alerts, points). The best is to find most, within the limit."""
    recordings, chosen = np.array([each.recording for each in ucr_series()]), np.empty_like(tried[0])
    for recording in set(recordings):
        found, others, points = tried[:, recordings != recording].sum(axis=1).T
        best = np.argmax(found - len(recordings) * (1e5 * others > MOST_OTHERS * points))
        chosen[recordings == recording] = tried[best, recordings == recording]
    return chosen


def ucr(crossed: str = "") -> None:
    """`ucr:crossed` also cross-validates, which takes some minutes."""

    def by_file(**settings: Any) -> Floats:
        near = [(each.is_near(alert_steps(each.values, **settings)), len(each.values)) for each in ucr_series()]
        return np.array([(flags.any(), (~flags).sum(), points) for flags, points in near])

    def show(label: str, files: Floats) -> None:
        row(label, f"{files[:, 0].mean():.1%}", f"{1e5 * files[:, 1].sum() / files[:, 2].sum():.1f}")

    heading(f"UCR, {len(ucr_series())} series, streaming", "Found", "Other alerts per 100,000 points")
    show("length 100, window 2,000", by_file(**FIXED))
    show("no length", by_file())
    if crossed:
        show("cross-validated", left_out(np.array([by_file() for _ in rules({"of_range": (0.02, 0.03, 0.04)})])))


def offline() -> None:
    heading(f"UCR, {len(ucr_series())} series, whole", "Found", "Seconds")
    for label, settings in {"length 100": {"length": 100, "top": TOP}, "no length": {"top": TOP}, "top 1": {}}.items():
        seconds, found = timed(lambda how=settings: [find_discords(each.values, **how) for each in ucr_series()])
        right = [each.is_found(one.start, one.length) for each, one in zip(ucr_series(), found, strict=True)]
        row(label, f"{np.mean(right):.1%}", f"{seconds:.1f}")
    tried = []
    for each in ucr_series():
        ballots = {view: vote.ballots_of(each.values, None, TOP, 0.0, (view,)) for view in vote.VIEWS}
        tried.append([])
        for dropped, shortest, longest, votes in product(
            (None, "centred", "normalised", "roughness"), (4, 16), (128, 512), (1, 2, 3)
        ):
            kept = [view for view in ballots if view.measure != dropped and shortest <= view.length <= longest]
            found = vote.elect([ballot for view in kept for ballot in ballots[view]], TOP, votes)
            starts, lengths = np.array([(one.start, one.length) for one in found]).T
            tried[-1].append((each.is_found(starts, lengths), 0, 1))
    crossed = left_out(np.array(tried, float).swapaxes(0, 1))
    row(f"cross-validated over {len(tried[0])} choices of views", f"{crossed[:, 0].mean():.1%}", "")


def quiet() -> None:
    rng = np.random.default_rng(16)
    steps, periods = np.arange(10_000)[:, None], np.array([7, 24, 50, 73.3, 137.3, 288, 365.25, 1440])
    noise = rng.normal(size=(len(steps), 100))
    blocks = {
        "Gaussian noise": noise,
        "Gaussian noise, the first 2,000 steps": rng.normal(size=(2000, 500)),
        "Student's t noise, 3 degrees of freedom": rng.standard_t(3, (len(steps), 30)),
        "random walks": noise[:, :30].cumsum(axis=0),
        "clean cycles": np.hstack(
            [np.sin(steps * 2 * np.pi / periods), steps % periods, steps % periods < periods / 2]
        ),
        "server CPU": server_cpu(),
    }
    heading("Alerts per 100,000 points", "No length", "Length 100, window 2,000")
    for name, block in blocks.items():
        row(name, *(f"{1e5 * len(alert_steps(block, **settings)) / block.size:.1f}" for settings in ({}, FIXED)))
