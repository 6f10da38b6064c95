"""The `pairs` topic as arrays. A crash of the whole market opens millions of pairs, too many for an object each."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from comove.base.arrays import Array, Ints
from comove.windows.keys import NO_KEYS, from_keys, to_keys
from comove_services.config.pipeline import Config
from comove_services.protocol.blocks import require_version
from comove_services.protocol.messages import LATEST_TIME, PAIR_VERSION, OpenPair, encode
from comove_services.protocol.partitioning import shard_of, tiles

# A message's partition, key and value.
Record = tuple[int, bytes | None, bytes | None]

# Correlations are published with nine decimals, so billionths hold them exactly.
BILLION = 10**9
_NO_LAG, _CLOSED = -(2**31), -(2**63)
_BUCKETS, _MOST_UNMERGED, _FEW_STREAMS = 64, 1 << 20, 10_000


class PairColumns(NamedTuple):
    """A key has the ids of streams a and b. `correlations` are in billionths."""

    keys: Ints = NO_KEYS
    since: Ints = NO_KEYS
    correlations: Array = np.empty(0, np.int32)
    lags: Array = np.empty(0, np.int32)

    def select(self, rows: Array) -> "PairColumns":
        return PairColumns(*(column[rows] for column in self))

    @classmethod
    def joined(cls, parts: Iterable["PairColumns"]) -> "PairColumns":
        return cls(*map(np.concatenate, zip(cls(), *parts, strict=True)))


class _Versioned(msgspec.Struct, gc=False):
    version: int


class _Opening(_Versioned):
    """What an `OpenPair` adds to its key."""

    ts: Annotated[int, msgspec.Meta(ge=-LATEST_TIME, le=LATEST_TIME)]
    correlation: Annotated[float, msgspec.Meta(ge=-1, le=1)]
    lag: Annotated[int, msgspec.Meta(gt=_NO_LAG, lt=-_NO_LAG)] = _NO_LAG


_decode_key = msgspec.json.Decoder(tuple[str, str, str]).decode
_decode_opening = msgspec.json.Decoder(_Opening).decode
_TOMBSTONE = _Opening(PAIR_VERSION, _CLOSED, 0.0)


def _opening(value: bytes) -> _Opening | None:
    """None unless it is an open pair. One that a later release wrote is refused, since it is no stray message."""
    try:
        if (opening := _decode_opening(value)).version == PAIR_VERSION:
            return opening
    except (ValueError, RecursionError):
        pass
    version = PAIR_VERSION
    with suppress(ValueError, RecursionError):
        version = msgspec.json.decode(value, type=_Versioned).version
    require_version(max(version, PAIR_VERSION))
    return None


class StreamIds(dict[tuple[str, str], int]):
    """Numbers each (monitor, stream) on first sight. `names` and `shards` are by id."""

    def __init__(self, shard_count: int) -> None:
        self._shard_count = shard_count
        self._free: list[int] = []
        self.names: list[tuple[str, str]] = []
        self.shards: Ints = NO_KEYS

    def __missing__(self, name: tuple[str, str]) -> int:
        if not self._free:
            count, more = len(self.names), 1 + len(self.names) // 4
            self._free = list(reversed(range(count, count + more)))
            self.names += [("", "")] * more
            self.shards = np.pad(self.shards, (0, more))
        self[name] = number = self._free.pop()
        self.names[number], self.shards[number] = name, shard_of(name[1], self._shard_count)
        return number

    def keep_only(self, keys: Iterable[Ints]) -> None:
        used = np.zeros(len(self.names), np.bool_)
        for a, b in map(from_keys, keys):
            used[a] = used[b] = True
        for name, number in list(self.items()):
            if not used[number]:
                self._free.append(self.pop(name))


class OpenPairs:
    """Each open pair takes 24 bytes, in one of many buckets, so that a change never copies more than a few.

    A message that no verifier would have written is passed over, and counted by partition in `strays`.
    """

    def __init__(self, config: Config) -> None:
        shards, partitions = config.kafka.shards, config.kafka.partitions
        self.streams = StreamIds(shards)
        self.strays: Counter[int] = Counter()
        # By two shards, in either order.
        self.tile_of = np.zeros((shards, shards), np.int32)
        for tile, (left, right) in enumerate(tiles(shards)):
            self.tile_of[left, right] = self.tile_of[right, left] = tile
        self._partition_of = self.tile_of % partitions
        self._buckets: dict[int, PairColumns] = defaultdict(PairColumns)
        self._unmerged: list[PairColumns] = []
        self._unmerged_count = 0
        self._most_streams = _FEW_STREAMS

    def take(self, records: Iterable[Record]) -> None:
        """Some thousands at a time, in each partition's order."""
        ids, whole_numbers, correlations = self.streams, [], []
        for partition, key, value in records:
            try:
                monitor, a, b = names = _decode_key(key or b"")
            except ValueError:
                self.strays[partition] += 1
                continue
            opening = _TOMBSTONE if value is None else _opening(value)
            if opening is None or a >= b or encode(names) != key:
                self.strays[partition] += 1
                continue
            whole_numbers += [partition, ids[monitor, a], ids[monitor, b], opening.ts, opening.lag]
            correlations.append(opening.correlation)
        partitions, firsts, seconds, since, lags = np.array(whole_numbers, np.int64).reshape(-1, 5).T
        billionths = np.rint(np.array(correlations) * BILLION).astype(np.int32)
        at_home = partitions == self._partition_of[ids.shards[firsts], ids.shards[seconds]]
        self.strays.update(partitions[~at_home].tolist())
        changes = PairColumns(to_keys(firsts, seconds), since, billionths, lags.astype(np.int32))
        self._unmerged.append(changes.select(at_home))
        # Arrays have an overhead, which counts where messages come a few at a time.
        self._unmerged_count += len(correlations) + 100
        if self._unmerged_count >= _MOST_UNMERGED:
            self._merge()

    def _merge(self) -> None:
        changes, self._unmerged, self._unmerged_count = PairColumns.joined(self._unmerged), [], 0
        numbers = (from_keys(changes.keys)[0] % _BUCKETS).astype(np.uint8)
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            both = PairColumns.joined([self._buckets[number], changes.select(np.flatnonzero(numbers == number))])
            order = np.argsort(both.keys, kind="stable")
            latest = order[np.diff(both.keys[order], append=-1) != 0]
            self._buckets[number] = both.select(latest[both.since[latest] != _CLOSED])
        # Or names would pile up where streams come and go, as those of pods do.
        if len(self.streams) > self._most_streams:
            self.streams.keep_only(bucket.keys for bucket in self._buckets.values())
            self._most_streams = max(_FEW_STREAMS, 2 * len(self.streams))

    def buckets(self) -> list[PairColumns]:
        """Every open pair, in no order that another reader of the topic would share."""
        if self._unmerged:
            self._merge()
        return [bucket for bucket in self._buckets.values() if len(bucket.keys)]

    def drain(self) -> Iterator[PairColumns]:
        """The same, but each bucket is let go once it has been given."""
        buckets = self.buckets()
        self._buckets.clear()
        while buckets:
            yield buckets.pop()

    def __len__(self) -> int:
        return sum(len(bucket.keys) for bucket in self.buckets())

    def as_messages(self, pairs: PairColumns) -> list[OpenPair]:
        names, found = self.streams.names, []
        for a, b, since, r, lag in zip(*(each.tolist() for each in (*from_keys(pairs.keys), *pairs[1:])), strict=True):
            pair = names[a][0], since, names[a][1], names[b][1], r / BILLION, None if lag == _NO_LAG else lag
            found.append(OpenPair(PAIR_VERSION, *pair))
        return found
