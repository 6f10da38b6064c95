"""Which groups have stopped reporting while the rest of the feed goes on."""

import math

import numpy as np

from comove.base.arrays import Flags, Ints
from comove.base.units import SECOND
from comove.base.wording import counted, utc_text
from comove_services.config.pipeline import Config
from comove_services.stages.digest.groups import Groups
from comove_services.stages.digest.incidents import NAMED, Finding

# A silence is longer than all of these: so many steps, so much time, and so many of the group's longest earlier gaps.
_LEAST_STEPS, _LEAST_TIME, _GAPS = 5, 60 * SECOND, 4
# Steps with a value, before which a group's rhythm is not known.
_KNOWN_AFTER = 16
# A group is forgotten after a day's silence, or after so many times its limit if that is longer.
_FORGOTTEN_AFTER, _LIMITS = 86_400 * SECOND, 20


class Silence:
    def __init__(self, config: Config, groups: Groups) -> None:
        self._groups = groups
        self._least = max(_LEAST_STEPS, math.ceil(_LEAST_TIME / config.step_ns))
        self._day = math.ceil(_FORGOTTEN_AFTER / config.step_ns)
        for name in ("last_time", "reports", "longest_gap"):
            groups.add_column(name, 0, np.int64)

    def follow(self, first: int, times: Ints, counts: Ints) -> tuple[list[Finding], list[tuple[int, int]]]:
        """The silences that begin in these steps, and the step and row of each that ends."""
        groups, present, last = self._groups, counts > 0, first + len(times) - 1
        findings, returns = [], []
        steady = present.all(axis=0) & (groups["last_step"] == first - 1)
        groups["reports"][steady] += len(times)
        groups["last_step"][steady], groups["last_time"][steady] = last, times[-1]
        others = np.flatnonzero(~steady & (present.any(axis=0) | (groups["last_step"] >= 0)))
        for step, (time, here) in enumerate(zip(times.tolist(), present[:, others], strict=True), first):
            if not len(others):
                break
            seen = groups["last_step"][others]
            gaps, limits = np.where(seen < 0, 0, step - seen), self._limits(others)
            findings += [self._finding(step, time, row) for row in others[~here & (gaps == limits)].tolist()]
            returns += [(step, row) for row in others[here & (gaps > limits)].tolist()]
            usual, rows = here & (gaps <= limits), others[here]
            groups["longest_gap"][others] = np.maximum(groups["longest_gap"][others], gaps * usual)
            groups["reports"][rows] += 1
            groups["last_step"][rows], groups["last_time"][rows] = step, time
        return findings, returns

    def _limits(self, rows: Ints) -> Ints:
        groups = self._groups
        limits = np.maximum(self._least, _GAPS * groups["longest_gap"][rows])
        return np.where(groups["reports"][rows] < _KNOWN_AFTER, np.iinfo(np.int64).max, limits)

    def _finding(self, step: int, time: int, row: int) -> Finding:
        groups, members = self._groups, self._groups.members(row)
        since, size = int(groups["last_time"][row]), int(groups["size"][row]) or len(members)
        sentence = f"No value has come from {{group}} ({counted(size, 'stream')}) since {utc_text(since / 1000)}."
        streams = dict.fromkeys(members[:NAMED], 0.0)
        return Finding(step, time, groups.labels[row], "silence", True, sentence, streams, None, None, since)

    def forgotten(self, step: int) -> Flags:
        groups = self._groups
        patience = np.maximum(self._day, _LIMITS * np.maximum(self._least, _GAPS * groups["longest_gap"]))
        return np.asarray((groups["last_step"] >= 0) & (step - groups["last_step"] > patience))


def feed_finding(step: int, since: int, noticed: int) -> Finding:
    sentence = f"No tick has come from any source since {utc_text(since / 1000)}."
    return Finding(step, noticed, (), "silence", True, sentence, {}, None, None, since)
