"""Discord speed and alert quality: `COMOVE_DATA=... python -m benchmarks.discords [PART ...]`."""

import math
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.discord_alerts import nab, offline, quiet, ucr
from benchmarks.discord_peers import HotSax, OneNeighbor
from benchmarks.harness import heading, peak_bytes, row, run_parts, timed
from benchmarks.real_data import data_path, server_cpu
from comove import DiscordMonitor, find_discords
from comove.base.arrays import Floats
from comove.discords import DiscordWatch

LENGTH, WINDOW, UPDATES = 100, 10_000, 20_000
REPEATS = 3


def inputs(steps: int) -> dict[str, Floats]:
    noise = np.random.default_rng(0).normal(size=steps)
    return {
        "ECG": np.loadtxt(data_path("hotsax/300_signal1.txt"), max_rows=steps),
        "server CPU": server_cpu().T.ravel()[:steps],  # Machines joined end to end.
        "random walk": noise.cumsum(),
        "sine": np.sin(np.arange(steps) * 2 * np.pi / 137.3),
        "growing noise": noise * np.linspace(1, 10, steps),
    }


def seconds(function: Callable[..., Any], *arguments: Any) -> float:
    return timed(partial(function, *arguments))[0]


def update_times(monitor: Any, values: Floats) -> Floats:
    return np.array([seconds(monitor.update, value) for value in values.tolist()])


def full_monitor(values: Floats, length: int, window: int, epsilon: float = 0.0) -> DiscordMonitor:
    """With the textbook distance, which is the one that the peers compute."""
    monitor = DiscordMonitor(length, window, noise_floor=0, epsilon=epsilon)
    monitor.update(values[:window])
    return monitor


def stumpy_with_our_neighbors() -> Any:
    import stumpy

    # STUMPY excludes lags up to ceil(length / denominator), and comove those under length.
    stumpy.config.STUMPY_EXCL_ZONE_DENOM = LENGTH / (LENGTH - 1.5)
    return stumpy


def sliding() -> None:
    stumpy = stumpy_with_our_neighbors()
    print(f"\nMicroseconds a point at window {WINDOW}, length {LENGTH}; the best of {REPEATS} runs")
    print(f"{'':14}{'stumpi':>8}{'blocks':>16}{'singly':>16}{'worst':>8}{'worst of any run':>18}")
    for name, values in inputs(WINDOW + UPDATES).items():
        peer = stumpy.stumpi(values[:WINDOW], LENGTH, egress=True)
        rest, theirs, blocks, singly = values[WINDOW:], [], [], []
        for peer_values in np.split(rest[: 400 * REPEATS], REPEATS):
            theirs.append(update_times(peer, peer_values).mean())
            monitor = full_monitor(values, LENGTH, WINDOW)
            blocks.append(sum(seconds(monitor.update, block) for block in rest.reshape(-1, 1000)) / UPDATES)
            singly.append(update_times(full_monitor(values, LENGTH, WINDOW), rest))
        ours = (min(blocks), np.mean(singly, axis=1).min())
        # An update does the same work in every run, so its least time leaves out only the system's pauses.
        worst = np.min(singly, axis=0).max()
        means = "".join(f"{mean * 1e6:9.1f} ({min(theirs) / mean:3.0f}x)" for mean in ours)
        print(f"{name:14}{min(theirs) * 1e6:8.0f}{means}{worst * 1e6:8.0f}{np.max(singly) * 1e6:18.0f}")
    tracemalloc.start()
    monitor = full_monitor(values, LENGTH, WINDOW)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    print(f"Bytes per point of window: {held / WINDOW:.0f} held, {peak / WINDOW:.0f} at the peak")


def compare_methods(values: Floats, length: int, window: int) -> list[Floats]:
    """Update times of SDM, its approximate form, one neighbour and HOT SAX, which must all agree."""
    rest = values[window : window + 10_000]
    exact, rough = full_monitor(values, length, window), full_monitor(values, length, window, epsilon=0.2)
    one, hot = OneNeighbor(length, window), HotSax(length, window)
    update_times(one, values[:window])
    for value in values[:window].tolist():
        hot.append(value)
    times: list[list[float]] = [[], [], [], []]
    for piece in np.split(rest, 10):
        for own, monitor in zip(times, (exact, rough, one), strict=False):
            own.extend(update_times(monitor, piece))
        for value in piece[:-1].tolist():
            hot.append(value)
        times[3].append(seconds(hot.update, piece[-1]))
        assert exact.discord and rough.discord
        distance = exact.discord.distance
        assert math.isclose(one.distance, distance, rel_tol=1e-6) and math.isclose(hot.distance, distance, rel_tol=1e-6)
        assert distance <= 1.2 * rough.discord.distance
    return [np.array(own) for own in times]


def methods() -> None:
    series = inputs(30_000)
    compare_methods(series["ECG"], 20, 200)  # Compiles.
    print("\nMean / worst microseconds an update, over 10,000 updates (HOT SAX: every 1,000th)")
    names = ("SDM", "epsilon 0.2", "one neighbour", "HOT SAX")
    print(f"{'':12}{'window':>7}{'length':>7}" + "".join(f"{name:>18}" for name in names))
    for name in ("ECG", "server CPU", "random walk"):
        for window, length in ((5000, 100), (10_000, 50), (10_000, 100), (10_000, 200), (20_000, 100)):
            times = compare_methods(series[name], length, window)
            cells = "".join(f"{f'{own.mean() * 1e6:.0f} / {own.max() * 1e6:.0f}':>18}" for own in times)
            print(f"{name:12}{window:7}{length:7}{cells}")


def whole() -> None:
    stumpy = stumpy_with_our_neighbors()
    values = inputs(100_000)["ECG"]
    find = partial(find_discords, length=LENGTH, top=3, noise_floor=0)
    found = find(values)
    ours, _ = timed(partial(find, values), REPEATS)
    stumpy.stump(values[:1000], LENGTH)
    theirs, profile = timed(lambda: stumpy.stump(values, LENGTH)[:, 0].astype(np.float64))
    for first, distance in zip(found.start, found.distance, strict=True):
        assert profile.argmax() == first and math.isclose(profile[first], distance, rel_tol=1e-6)
        profile[max(first - LENGTH + 1, 0) : first + LENGTH] = -1
    print(f"\nTop 3 of 100,000 ECG points: stump {theirs:.1f} s, comove {ours:.3f} s ({theirs / ours:.0f}x)")


def watch() -> None:
    series, window, steps = 2000, 2000, 300
    print(f"\nA watch of {series} series at window {window}, length {LENGTH}")
    DiscordWatch(1, LENGTH, window).update(np.zeros((1, 1)))
    for name, values in inputs(250_000).items():
        block = np.lib.stride_tricks.sliding_window_view(values, 2 * window + steps)[::120][:series].T.copy()
        watcher = DiscordWatch(series, LENGTH, window)
        watcher.update(block[:window])
        replay = seconds(watcher.update, block[window:-steps])
        times = np.array([seconds(watcher.update, step) for step in block[-steps:]]) * 1e3
        print(
            f"  {name:14} replay {series * window / replay / 1e6:.1f} million points a second;"
            f" one step {times.mean():.1f} ms, at worst {times.max():.1f} ms"
        )


def streams(count: str = "20000") -> None:
    """A watch with no length, a step at a time. Times are of the CPU, summed over threads."""
    series, steps = int(count), 20
    size = DiscordWatch(0).window
    DiscordWatch(1).update(np.zeros((1, 1)))
    heading(f"{series:,} streams", "A step, ms", "At worst, ms", "In blocks, µs a value", "kB a stream")
    for name, values in inputs(250_000).items():
        starts = np.linspace(0, len(values) - size - 120, series).astype(int)

        def fill(values: Floats = values, starts: Any = starts) -> DiscordWatch:
            watcher = DiscordWatch(series)
            for top in range(0, size, 16):
                watcher.update(values[starts + np.arange(top, top + 16)[:, None]], replay=True)
            return watcher

        peak, watcher = peak_bytes(fill)
        rows = values[starts + np.arange(size, size + 100 + steps)[:, None]]
        clock = [time.process_time()]
        for block in (rows[:-steps], *rows[-steps:]):
            watcher.update(block)
            clock.append(time.process_time())
        restore, *each = np.diff(clock) * 1e3
        cost = f"{restore * 1e3 / rows[:-steps].size:.1f}"
        row(name, f"{np.mean(each):.0f}", f"{max(each):.0f}", cost, f"{peak / series / 1e3:.0f}")
        del watcher


if __name__ == "__main__":
    run_parts(sliding, methods, whole, watch, streams, nab, ucr, offline, quiet)
