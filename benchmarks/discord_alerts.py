"""How often the default alert rule is right, and how often it cries wolf."""

import json

import numpy as np
import polars as pl

from benchmarks.real_data import data_path, server_cpu
from comove.base.arrays import Floats
from comove.discords import DiscordWatch

LENGTH = 100
WINDOWS = (1000, 2000)


def alert_steps(values: Floats, length: int, window: int) -> list[int]:
    block = values.reshape(len(values), -1)
    return [alert.step for alert in DiscordWatch(block.shape[1], length, window).update(block)]


def rate(block: Floats, length: int, window: int) -> str:
    """Alerts per 100,000 points, not counting the points before a series can alert."""
    points = (len(block) - window // 2 - length) * block.shape[1]
    return f"{len(alert_steps(block, length, window)) / points * 1e5:.1f}"


def ucr(window: int) -> str:
    hits = others = 0
    paths = sorted(data_path("ucr_anomaly").glob("*.txt"))
    for path in paths:
        first, last = map(int, path.stem.split("_")[-2:])
        overlap = [first <= step < last + LENGTH for step in alert_steps(np.loadtxt(path), LENGTH, window)]
        hits += any(overlap)
        others += overlap.count(False)
    return f"{hits} of {len(paths)} found, {others} other alerts"


def nab(window: int) -> str:
    labels = json.loads(data_path("nab/combined_windows.json").read_text())
    hits = labelled = others = points = 0
    for path in sorted(data_path("nab").glob("*/*.csv")):
        frame = pl.read_csv(path, try_parse_dates=True, infer_schema_length=None)
        spans = np.array(labels[f"{path.parent.name}/{path.name}"], "datetime64[us]")
        times = frame["timestamp"].to_numpy()[alert_steps(frame["value"].to_numpy(), LENGTH, window), None]
        inside = (spans[:, 0] <= times) & (times <= spans[:, 1])
        hits += inside.any(axis=0).sum()
        others += (~inside.any(axis=1)).sum()
        labelled += len(spans)
        points += len(frame)
    return f"{hits} of {labelled} found, {others} false alarms in {points:,} points"


def alerts() -> None:
    rng = np.random.default_rng(0)
    steps = np.arange(250_000)[:, None]
    noise = rng.normal(size=(len(steps), 4))
    quiet = {
        "Gaussian noise": noise,
        "Student's t noise, 3 degrees of freedom": rng.standard_t(3, noise.shape),
        "random walks": noise.cumsum(axis=0),
        "clean cycles": np.hstack([np.sin(steps * 2 * np.pi / [50, 137.3]), steps % 73.3, steps % 288 < 100]),
        "server CPU": server_cpu(),
    }
    for window in WINDOWS:
        print(f"\nDefault alerts at length {LENGTH}, window {window}")
        print(f"  UCR: {ucr(window)}\n  NAB: {nab(window)}")
        for name, block in quiet.items():
            print(f"  {name}: {rate(block, LENGTH, window)} per 100,000 points")
    print("\nAlerts per 100,000 points of Gaussian noise, by length and window")
    for length in (10, 24, 50):
        rates = [f"{window}: {rate(noise, length, window)}" for window in (10 * length, 20 * length, 100 * length)]
        print(f"  length {length}   " + "   ".join(rates))
