"""What a discord monitor tells the digest: by how much each stream's score has just risen."""

import numpy as np

from comove.base.arrays import Array, Floats, Ints
from comove_services.protocol.headers import RISE_UNIT


class RiseTracker:
    """On a log scale, so that many streams outweigh one, and against its last `steps`, so that an event counts once."""

    def __init__(self, steps: int) -> None:
        self.steps = steps
        self._recent: Array = np.zeros((steps, 0), np.int16)

    def follow(self, scores: Floats, kinds: Array) -> Ints:
        """A row for each rise in this block of steps: its step, amount, kind and column."""
        levels = np.zeros((self.steps + len(scores), scores.shape[1]), np.int16)
        levels[: self.steps, : self._recent.shape[1]] = self._recent
        steps, columns = np.nonzero(scores)
        levels[self.steps + steps, columns] = now = np.round(RISE_UNIT * np.log1p(scores[steps, columns]))
        self._recent = levels[len(scores) :].copy()
        amounts = now.astype(np.int64) - levels[steps + np.arange(self.steps)[:, None], columns].max(axis=0, initial=0)
        return np.column_stack([steps, amounts, kinds[steps, columns], columns]).compress(amounts > 0, axis=0)
