"""Blocks that an earlier release stored, in today's format. They are upgraded as they are read."""

from typing import TypeVar

import numpy as np

from comove.base.arrays import Array
from comove.kernels.ticks import NEVER
from comove.windows.gaps import as_elapsed
from comove_services.protocol.headers import Checkpoint, StepsHeader, StoredConfig
from comove_services.protocol.messages import BACKFILL

Header = TypeVar("Header")

_LIVE_STEPS = 20
_FIRST_STATEFUL = ("state", "pairs", "backfill", "steps", "cells", "candidates", "tallies")


def upgraded(header: Header, arrays: dict[str, Array], version: int) -> tuple[Header, dict[str, Array]]:
    if version == 1 and isinstance(header, StepsHeader):
        arrays["elapsed"] = as_elapsed(arrays["times"].size, opens=arrays.pop("opens"))
    if version == 1 and isinstance(header, Checkpoint) and (progress := header.state.get("progress")):
        # Each stream was not timed yet. Those of the latest steps have come as far as the steps that were closed.
        closed, last = int(progress["open_from"]), arrays["seen"][:, 0]
        arrays["latest"] = np.where(last >= max(0, header.step - _LIVE_STEPS), np.int64(closed), NEVER)
        arrays["origins"] = np.zeros(len(last), np.int32)
        header.state["watermark"] = {"time": closed, "median": closed}
        progress["history_end"] = max(NEVER, progress["live_from"] - 1)
        # The normalizer read the tick topics itself. Its decoders start where it stopped.
        header.state["first_offsets"] = [place for place in header.offsets if place[0] != BACKFILL]
    if version == 1 and isinstance(header, StoredConfig):
        header.topic_ids = dict.fromkeys(_FIRST_STATEFUL, "")
    return header, arrays
