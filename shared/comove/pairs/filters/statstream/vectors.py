"""Structured random vectors: one random block, repeated with random signs."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from comove.base.arrays import Singles
from comove.base.errors import InputError, require_memory
from comove.pairs.filters.parameters import StatStreamParameters, Vectors
from comove.windows.settings import WindowSettings

# Equally likely entries, with mean 0 and variance 1.
_ENTRIES = {"signs": [-1.0, 1.0], "sparse": [-math.sqrt(3), 0, 0, 0, 0, math.sqrt(3)]}
# Up to this length, one product with the whole window costs less than convolving and adding up its parts.
_SHORT_WINDOW = 256


@dataclass(frozen=True)
class StructuredVectors:
    """Each column of `block` is repeated from the window's end backwards, with the signs in `control`.

    >>> block, control = np.array([[1], [1], [-1], [1]]), np.array([[1], [-1], [1]])
    >>> StructuredVectors(block, control, 12).expanded[:, 0].tolist()
    [1, 1, -1, 1, -1, -1, 1, -1, 1, 1, -1, 1]
    """

    block: Singles
    control: Singles
    window: int

    @classmethod
    def draw(cls, window: int, basic_window: int, size: int, kind: Vectors = "signs") -> "StructuredVectors":
        """Always the same vectors, and a smaller `size` gives the first of them, so that tuning carries over."""
        require_memory(f"{size:,} random vectors of {window:,} steps", 16 * window * size)
        repeats = math.ceil(window / basic_window)
        # NumPy keeps only this generator's stream the same between releases.
        block = np.random.RandomState(2005).choice(_ENTRIES[kind], (size, basic_window))
        control = np.random.RandomState(2002).choice([-1, 1], (size, repeats))
        return cls(block.T.astype(np.float32, order="C"), control.T.astype(np.float32, order="C"), window)

    @classmethod
    def of(cls, settings: WindowSettings, parameters: StatStreamParameters) -> "StructuredVectors":
        return cls.draw(settings.window, basic_window(settings, parameters), parameters.sketch_size, parameters.vectors)

    @cached_property
    def expanded(self) -> Singles:
        """Steps x vectors, oldest step first."""
        return (self.control[::-1, None] * self.block).reshape(-1, self.block.shape[1])[-self.window :]


def basic_window(settings: WindowSettings, parameters: StatStreamParameters) -> int:
    """The length of the block. It is `every`, unless that would leave very many results to add up."""
    window, every, variant, given = settings.window, settings.every, parameters.variant, parameters.basic_window
    if given is None:
        if variant == "basic-window" or (variant == "auto" and 16 * every**2 >= window):
            return min(every, window)
        if variant == "auto" and window <= _SHORT_WINDOW:
            return window
        return min(window, every * max(2, round(math.sqrt(window) / every)))
    if given > window:
        raise InputError(f"basic_window must be at most the window, {window}, not {given}")
    if variant == "basic-window" and settings.slides and every % given:
        raise InputError(f"basic_window must divide every, {every}, in the basic-window version; try 'pointwise'")
    return given
