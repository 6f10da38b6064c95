"""The verifier's optional spread alerts: a tile's `SpreadBook`, its alerts, and its place in a checkpoint."""

import math
from collections.abc import Iterator

import numpy as np

from comove.base.arrays import Array, Flags, Ints
from comove.cointegration.spreads import DIVERGED, EXPIRED, GONE, RETURNED, SPREAD, SpreadBook
from comove.windows.keys import from_keys, to_keys
from comove_services.config.monitors import Correlation
from comove_services.config.pipeline import Config
from comove_services.protocol import messages
from comove_services.protocol.messages import SpreadAlert, SpreadAlertType
from comove_services.protocol.stage import Assignment
from comove_services.stages.inputs.windows import ShardWindows

ALERTS_PER_YIELD = 5000
_TYPES: dict[int, SpreadAlertType] = {
    DIVERGED: "spread.diverged",
    RETURNED: "spread.returned",
    EXPIRED: "spread.expired",
}


class Spreads:
    """The spreads of one partition of the verifier.

    Each monitor and tile has an array in the checkpoint: the bytes of `SPREAD` records, keyed by slots. The
    block's format version covers their layout.
    """

    def __init__(self, config: Config, assignment: Assignment, partition: int) -> None:
        self._monitors = {monitor.name: monitor for monitor in config.correlation if monitor.spread}
        saved = assignment.checkpoints.get(partition)
        # A tile is restored at its first evaluation, when its shards know who has each slot.
        arrays = saved.arrays if saved else {}
        self._stored = {label: array for label, array in arrays.items() if label.split("/")[1] in self._monitors}
        self._tiles: dict[str, _Tile] = {}

    def update(
        self, monitor: str, tile: int, left: ShardWindows, right: ShardWindows, open_pairs: Ints
    ) -> Iterator[list[SpreadAlert]]:
        """The alerts of the window in hand. After a restart within it, only those that were not committed."""
        label = f"spreads/{monitor}/{tile}"
        if label not in self._tiles:
            self._tiles[label] = _Tile(self._monitors[monitor], left, right, self._stored.pop(label, None))
        yield from self._tiles[label].alerts(open_pairs)

    def arrays(self) -> dict[str, Array]:
        return self._stored | {label: tile.stored() for label, tile in self._tiles.items() if len(tile.book.spreads)}


class _Tile:
    def __init__(self, monitor: Correlation, left: ShardWindows, right: ShardWindows, stored: Array | None) -> None:
        self._name, self._shard = monitor.name, left
        self._left, self._right = left.kept[monitor.name].selection, right.kept[monitor.name].selection
        left_levels, right_levels = left.kept[monitor.name].levels, right.kept[monitor.name].levels
        assert left_levels and right_levels
        self._log = left_levels.log
        self.book = SpreadBook(monitor.spread_settings, left_levels, right_levels, self._flips)
        if stored is not None:
            self._restore(stored.view(SPREAD).copy())

    def _names(self, keys: Ints) -> Iterator[tuple[str, str]]:
        for left, right in zip(*(side.tolist() for side in from_keys(keys)), strict=True):
            yield str(self._left.names[left]), str(self._right.names[right])

    def _flips(self, keys: Ints) -> Flags:
        # Columns depend on the shards and on restarts. Names do not.
        return np.array([left > right for left, right in self._names(keys)], np.bool_)

    def _restore(self, spreads: Array) -> None:
        left_slots, right_slots = from_keys(spreads["key"])
        left, right = self._left.columns[left_slots], self._right.columns[right_slots]
        swap = (left > right) & (self._left is self._right)
        spreads["key"] = np.where(swap, to_keys(right, left), to_keys(left, right))
        spreads["flipped"] ^= swap
        self.book.spreads = spreads[np.argsort(spreads["key"])]

    def stored(self) -> Array:
        spreads: Array = self.book.spreads[self.book.spreads["phase"] != GONE]
        left, right = from_keys(spreads["key"])
        spreads["key"] = to_keys(self._left.slots[left], self._right.slots[right])
        return spreads.view(np.uint8)

    def alerts(self, open_pairs: Ints) -> Iterator[list[SpreadAlert]]:
        monitor, time = self._name, self._shard.time
        for events in self.book.update(self._shard.reader.read_through, open_pairs, ALERTS_PER_YIELD):
            fits = events.spreads[["hedge_ratio", "mean", "deviation"]].tolist()
            columns = events.kinds.tolist(), self._names(events.spreads["key"]), events.values, events.z, fits
            alerts = []
            for kind, names, value, z, (hedge_ratio, mean, deviation) in zip(*columns, strict=True):
                (a, b), name = sorted(names), _TYPES[kind]
                value, z = (float(value), float(z)) if math.isfinite(z) else (None, None)
                alert_id = messages.alert_id(name, monitor, time, a, b)
                fit = self._log, hedge_ratio, mean, deviation
                alerts.append(SpreadAlert(alert_id, name, monitor, time, a, b, value, z, *fit))
            yield alerts
