"""How many real incidents are found at the default settings, and how many open for no reason."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from unittest.mock import patch

import msgspec
import numpy as np
import polars as pl

from benchmarks.harness import heading, row, run_parts, timed
from benchmarks.real_data import data_path
from comove.base.arrays import Array, Flags, Floats, Ints
from comove.base.units import SECOND
from comove.tables.frames import frame_ticks
from comove.tables.steps import Grid, Ticks
from comove_services.admin.run import Run
from comove_services.config.incidents import Incidents
from comove_services.config.pipeline import Config, parse_config
from comove_services.protocol.messages import ALERTS, INCIDENTS, Incident
from comove_services.protocol.stage import Assignment, Output, Source
from comove_services.runners.local import LocalPipeline, Log, Replica
from comove_services.stages.catalog import DIGEST, services_for
from comove_services.stages.digest import evidence

DISCORDS = {"step": "1m", "discord": [{"name": "d"}]}
EVERYTHING = DISCORDS | {
    "correlation": [{"name": "c", "window": 120, "every": 10, "threshold": 0.9, "transform": "diff"}],
    "entropy": [{"name": "e", "window": 120, "every": 10, "threshold": 0.8, "transform": "diff"}],
}
UNLABELLED, SLACK = 4200, 10
THRESHOLDS = np.geomspace(1, 6, 25)


class Recording(LocalPipeline):
    """Keeps what the digest would read, so that it alone can be run again with other settings."""

    def __init__(self, config: Config) -> None:
        super().__init__(config, [service for service in services_for(config) if service is not DIGEST])
        self.kept: dict[Source, Log] = defaultdict(Log)

    def _route(self, outputs: list[Output]) -> list[Output]:
        for output in outputs:
            if output.topic in DIGEST.reads:
                self.kept[Source(output.topic, output.partition)].values.append(output.value)
        return super()._route(outputs)

    def feed(self, names: Array, values: Floats, first: int = 0) -> None:
        steps, streams = np.indices(values.shape).reshape(2, -1)
        list(self.run(names, Ticks.of(streams, (first + steps) * 60 * SECOND, values.ravel())))

    def incidents(self, **changes: object) -> Iterator[Incident]:
        replica = Replica(DIGEST.stage(msgspec.structs.replace(self.config, **changes), Assignment([0])), self.kept)
        while replica.read(most=100):
            for outputs in replica.stage.work():
                yield from (msgspec.json.decode(o.value, type=Incident) for o in outputs if o.topic == INCIDENTS)


def recorded_servers(config: dict) -> list[tuple[Recording, Flags]]:
    servers = []
    for path in sorted(data_path("server_machines").glob("*.parquet")):
        frame, pipeline = pl.read_parquet(path), Recording(parse_config(config))
        metrics = frame.drop("incident")
        pipeline.feed(np.array(metrics.columns, object), metrics.to_numpy().astype(float))
        list(pipeline.finish())
        servers.append((pipeline, frame["incident"].fill_null(False).to_numpy()))
    return servers


def scored(pipeline: Recording, labels: Flags) -> Ints:
    """For all incidents, and for critical ones from when they became so: found, labelled, false, and steps."""
    opened, critical = {}, {}
    for message in pipeline.incidents():
        opened.setdefault(message.incident, message.ts // 60_000)
        if message.severity == "critical":
            critical.setdefault(message.incident, message.ts // 60_000)
    edges = np.flatnonzero(np.diff(labels, prepend=False, append=False))
    scores = []
    for openings in (opened, critical):
        steps = np.array(list(openings.values()), int)[:, None]
        hits = (steps >= edges[::2] - SLACK) & (steps < edges[1::2] + SLACK)
        false = ~hits.any(axis=1) & (steps[:, 0] >= UNLABELLED)
        scores.append([hits.any(axis=0).sum(), len(edges) // 2, false.sum(), len(labels) - UNLABELLED])
    return np.array(scores)


def described(score: Ints) -> tuple[str, str]:
    found, labelled, false, steps = score
    return f"{found / labelled:.1%} ({found} of {labelled})", f"{1000 * false / steps:.2f}"


def cross_validated(scores: Ints, budget: float) -> Ints:
    """`scores` is thresholds by servers. Each server gets the lowest threshold that keeps the others within budget."""
    total = 0
    for server in range(scores.shape[1]):
        others = np.delete(scores, server, axis=1).sum(axis=1)
        over = np.flatnonzero(1000 * others[:, 2] > budget * others[:, 3])
        total += scores[min(over.max(initial=-1) + 1, len(scores) - 1), server]
    return total


def servers(sweep: str = "") -> None:
    """`servers:sweep` also prints every threshold."""
    heading("Monitors", "Thresholds", "Found", "False per 1,000 steps", "Critical: found", "Critical: false")
    recorded = recorded_servers(DISCORDS)
    row("discords", "default", *(cell for each in sum(scored(*each) for each in recorded) for cell in described(each)))
    scores = []
    for threshold in THRESHOLDS:
        with patch.object(evidence, "WARNING", threshold):
            scores.append([scored(*each)[0] for each in recorded])
        if sweep:
            row("discords", f"{threshold:.2f}", *described(np.sum(scores[-1], axis=0)), "", "")
    left_out = (cell for budget in (1, 0.2) for cell in described(cross_validated(np.array(scores), budget)))
    row("discords", "chosen on the other servers", *left_out)


def all_monitors() -> None:
    heading("Monitors", "Thresholds", "Found", "False per 1,000 steps", "Critical: found", "Critical: false")
    total = sum(scored(*each) for each in recorded_servers(EVERYTHING))
    row("discords, pairs and entropy", "default", *(cell for each in total for cell in described(each)))


def noise(size: str = "5000x10000") -> None:
    """`noise:STREAMSxSTEPS`. It takes about 5 µs a value."""
    streams, steps = map(int, size.split("x"))
    names = np.array([f"m{stream % 20},host={stream // 20}" for stream in range(streams)], object)
    heading("Streams", "Steps", "Groups", "Incidents")
    for kind in ("noise", "random walks"):
        random, pipeline, level = np.random.default_rng(16), Recording(parse_config(DISCORDS)), np.zeros(streams)
        for first in range(0, steps, 250):
            values = random.standard_normal((250, streams))
            values = values if kind == "noise" else level + values.cumsum(axis=0)
            pipeline.feed(names, values, first)
            level = values[-1]
        for by, groups in (([], 1), (["host"], streams // 20)):
            found = pipeline.incidents(incidents=Incidents(by=by))
            row(f"{streams:,} of {kind}", f"{steps:,}", groups, sum(each.type == "incident.opened" for each in found))


def speed() -> None:
    """The digest alone, with a block for each step, as on a live feed."""
    heading("Streams", "Groups", "The digest, ms a step")
    names = np.array([f"m{stream % 20},host={stream // 20}" for stream in range(20_000)], object)
    pipeline, random = Recording(parse_config(DISCORDS)), np.random.default_rng(0)
    for step in range(steps := 400):
        pipeline.feed(names, random.standard_normal((1, len(names))), step)
    for by, groups in (([], 1), (["host"], 1000)):
        seconds, _ = timed(lambda by=by: list(pipeline.incidents(incidents=Incidents(by=by))), runs=3)
        row(f"{len(names):,}", f"{groups:,}", f"{1000 * seconds / steps:.2f}")


def support() -> None:
    """What it costs a run over 500 stocks that a pair may not rest on one step, and what incidents cost."""
    stocks = pl.read_parquet(data_path("us_stocks_daily/adj_close_top500_2000_2024.parquet"))
    heading("Days", "max_lag", "Without support, s", "With, s", "Alerts without", "With", "With incidents too, s")
    for start, end, lag in (("2018-10", "2020", 0), ("2018-10", "2020", 2), ("2018", "2023", 0)):
        days = stocks.filter(pl.first().cast(pl.String).is_between(pl.lit(start), pl.lit(end)))
        monitor = {"name": "m", "window": 60, "threshold": 0.8, "transform": "returns", "max_lag": lag}
        times, counts = defaultdict(list), {}
        for _, case in product(range(7), [(False, ALERTS), (True, ALERTS), (True, (*ALERTS, INCIDENTS))]):
            config = parse_config({"step": "1d", "correlation": [monitor | {"support": case[0]}]})
            outputs = Run(config, case[1]).outputs(frame_ticks(days, {}, Grid(config.step_ns)))
            seconds, counts[case] = timed(lambda outputs=outputs: sum(map(len, outputs)))
            times[case].append(seconds)
        without, supported, both = (f"{min(each):.3f}" for each in times.values())
        row(f"{start} to {end}", lag, without, supported, *list(counts.values())[:2], both)


if __name__ == "__main__":
    run_parts(servers, all_monitors, noise, speed, support)
