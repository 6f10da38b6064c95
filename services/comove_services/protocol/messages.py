"""Topics, and public messages. `schemas/` is generated from these classes and their docstrings."""

import hashlib
from collections.abc import Sequence
from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct

from comove.entropy.changes import ClusterChange

# Of blocks, and of the records in `pairs`.
BLOCK_VERSION, PAIR_VERSION = 2, 1
# In epoch milliseconds: the latest that int64 nanoseconds hold, and so that a message can have.
LATEST_TIME = 2**63 // 10**6

COLUMNS, STEPS, CELLS, CANDIDATES = "columns", "steps", "cells", "candidates"
PAIR_ALERTS, DISCORD_ALERTS, ENTROPY_ALERTS = "alerts.correlation", "alerts.discord", "alerts.entropy"
ALERTS = (PAIR_ALERTS, DISCORD_ALERTS, ENTROPY_ALERTS)
PAIRS, ENTROPY, WATCH, DIGEST, DEAD_LETTERS = "pairs", "entropy", "watch", "digest", "dead-letters"
INCIDENTS = "incidents"
PUBLIC = (INCIDENTS, *ALERTS, DIGEST, WATCH, ENTROPY, PAIRS, DEAD_LETTERS)
# `ELECTION` stays empty. Owning one of its partitions elects a replica for work that has no topic to divide.
STATE, ELECTION, BACKFILL, TALLIES = "state", "seats", "backfill", "tallies"
# The partitions of `TALLIES`, by who writes to them.
PAIR_TALLIES, DISCORD_TALLIES, ENTROPY_TALLIES = range(3)
# Kept for as long as a checkpoint points into them, however old they grow.
TRIMMED = (BACKFILL, COLUMNS, STEPS, CELLS, CANDIDATES, TALLIES)

END_OF_REPLAY = b'{"comove":"end-of-replay"}'

Refusal: TypeAlias = Literal[
    "malformed", "too-large", "time-unit", "late", "ahead", "name-too-long", "too-many-streams"
]
SpreadAlertType: TypeAlias = Literal["spread.diverged", "spread.returned", "spread.expired"]
DriftAlertType: TypeAlias = Literal["drift.diverged", "drift.returned", "drift.expired"]
PairAlertType: TypeAlias = Literal["pair.formed", "pair.broken"]
BreakReason: TypeAlias = Literal["fell", "sat-out", "retired"]
EntropyAlertType: TypeAlias = Literal["entropy.rise", "entropy.fall"]
IncidentType: TypeAlias = Literal["incident.opened", "incident.updated", "incident.resolved"]
Severity: TypeAlias = Literal["warning", "critical"]
Cause: TypeAlias = Literal["silence", "discords", "pairs", "entropy"]

encode = msgspec.json.Encoder().encode


def alert_id(*event: str | int) -> str:
    return hashlib.blake2b(encode(event), digest_size=16).hexdigest()


class Tick(Struct):
    """One observation. `ts` is epoch milliseconds or RFC 3339. The config can rename fields and change the unit."""

    stream: str
    ts: int | float | str
    value: float


class EndOfReplay(Struct):
    """Sent to every tick partition after a file, so that its last steps close at once."""

    comove: Literal["end-of-replay"]


class DeadLetter(Struct):
    """A message or tick that was set aside. `payload` is its first 1,000 bytes.

    A tick that could be read, but is refused for its time or as one stream too many, has no `offset`.
    """

    reason: Refusal
    detail: str
    topic: str
    partition: int
    offset: int | None
    payload: str


class PairAlert(Struct, omit_defaults=True):
    """Two streams started or stopped moving together. `a` sorts before `b`. `correlation` is null if one sat out.

    Under `max_lag`, `correlation` is that of the best `lag`: b follows a by so many steps, or leads if negative.
    A pair that broke had been open `since` then.
    """

    id: str
    type: PairAlertType
    monitor: str
    ts: int
    a: str
    b: str
    correlation: float | None
    initial: bool
    reason: BreakReason | None = None
    lag: int | None = None
    since: int | None = None


class SpreadAlert(Struct):
    """A pair's `spread`, a - hedge_ratio * b, left its range, came back, or timed out. With `log`, of logarithms.

    `z` is its distance from `mean`, in `deviation`s. Both `spread` and `z` are null if a member has no value.
    """

    id: str
    type: SpreadAlertType
    monitor: str
    ts: int
    a: str
    b: str
    spread: float | None
    z: float | None
    log: bool
    hedge_ratio: float
    mean: float
    deviation: float


class DriftAlert(Struct):
    """A watched pair's `correlation` broke from its `usual` level, came back, or stayed away. `a` sorts before `b`.

    `z` is by how many deviations it has weakened. Both `correlation` and `z` are null if a member sits out.
    """

    id: str
    type: DriftAlertType
    monitor: str
    ts: int
    a: str
    b: str
    correlation: float | None
    usual: float
    z: float | None


class OpenPair(Struct, omit_defaults=True):
    """A pair that is open now, as it was when it formed at `ts`. Its key is the JSON array [monitor, a, b]."""

    version: int
    monitor: str
    ts: int
    a: str
    b: str
    correlation: float
    lag: int | None = None


class WatchPoint(Struct, omit_defaults=True):
    """One window of a pair on the watch list. `correlation` is null if a member sits out."""

    monitor: str
    ts: int
    a: str
    b: str
    correlation: float | None
    lag: int | None = None


class DiscordAlert(Struct):
    """A stream did something that stands out. It began at `start`; the most like it began at `neighbor`.

    A `score` of 1 is just enough for an alert at the default sensitivity. Alerts from version 0.1.0 have none.
    """

    id: str
    type: Literal["discord"]
    monitor: str
    ts: int
    stream: str
    start: int
    neighbor: int
    distance: float
    baseline: float
    values: list[float]
    neighbor_values: list[float]
    score: float | None = None
    kind: Literal["spike", "shape", "level", "flat"] = "shape"


class EntropyPoint(Struct):
    """One window of a group's entropy curve, in bits. It is null if no series took part."""

    monitor: str
    ts: int
    entropy: float | None
    clusters: int
    series: int


class Cluster(Struct):
    """`streams` names the first few of its `size` members. `parts` are the sizes of its largest pieces."""

    size: int
    streams: list[str]
    parts: list[int]

    @classmethod
    def of(cls, change: ClusterChange, names: Sequence[str | None], few: int) -> "Cluster":
        streams = [str(names[column]) for column in change.members[:few]]
        return cls(len(change.members), streams, [len(part) for part in change.parts[:few]])


class EntropyAlert(Struct):
    """Entropy left its usual range, `low` to `high`. `clusters` are the largest to split or merge after `since`."""

    id: str
    type: EntropyAlertType
    monitor: str
    ts: int
    entropy: float
    low: float
    high: float
    since: int
    clusters: list[Cluster]


class BrokenPair(Struct):
    """A pair that had been open `since` then."""

    since: int
    a: str
    b: str


class Streams(Struct):
    """`streams` names the first few of `count`."""

    count: int
    streams: list[str]


class Digest(Struct):
    """What changed at one evaluation of a correlation monitor. `counts` has the alerts by type.

    Other alerts are counted in the first digest at or after their step. With no correlation monitor, `monitor` is
    null, and there is a digest for each step with an alert. `clusters` are the connected groups of the open pairs.
    Of the `merges` and `splits` among them, the largest are in `merged` and `split`. `alone` lost all their peers.
    Each of `discords` is a group of streams whose unusual shapes overlap in time.
    """

    id: str
    type: Literal["digest"]
    monitor: str | None
    ts: int
    counts: dict[str, int]
    open_pairs: int
    clusters: int
    merges: int
    splits: int
    merged: list[Cluster]
    split: list[Cluster]
    longest_lived: list[BrokenPair]
    alone: Streams
    discords: list[Streams]


class Incident(Struct):
    """A group of streams needs a person, still does, or is back to normal. Its key is `incident`.

    `id` names this message. `incident`, `labels` and `started` are the same in all messages of one incident, and a
    group has one open incident at most. `labels` are those of `incidents.by`, or else a monitor's `streams`, or none if
    the whole feed is silent. `severity` can rise, but never falls. `causes` are the kinds of evidence so far, and
    `monitors` gave it. `streams` names those most involved, in that order.
    """

    id: str
    type: IncidentType
    incident: str
    ts: int
    started: int
    labels: dict[str, str]
    severity: Severity
    summary: str
    causes: list[Cause]
    streams: list[str]
    monitors: list[str] = []
