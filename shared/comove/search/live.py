"""A search of a running monitor's window."""

from typing import Any

import numpy as np

from comove.base.arrays import Floats
from comove.base.errors import InputError
from comove.search.question import Calendar, Question, require_one_query, variants
from comove.search.scan import Similar, over_shifts, ranked
from comove.windows.transforms import as_numbers, steps_used
from comove.windows.window import Window


def search_window(window: Window, ring: Floats, like: int | None, query: Any, question: Question) -> Similar:
    """`ring` has its prepared values, as `Window.prepared` lays them out."""
    require_one_query(like, query)
    settings = window.settings
    steps = settings.window + steps_used(settings.transform)
    if not window.evaluations:
        raise InputError(f"a search needs a full window: {steps:,} steps, and {window.next_step:,} have come")
    calendar = Calendar(np.arange(window.next_step - steps, window.next_step), None, settings.transform)
    if like is None:
        values = as_numbers(query)
        if values.shape[:1] != (steps,):
            raise InputError(f"the query needs the values of the latest {steps:,} steps, not shape {values.shape}")
        values = calendar.query(values)
    elif isinstance(like, int | np.integer) and 0 <= like < len(window):
        values = np.roll(ring[like : like + 1], -window.next_step, axis=-1)
    else:
        raise InputError(f"like must be a series' number, from 0 to {len(window) - 1}, not {like!r}")
    units, kept = variants(values, question, calendar)
    r, shifts = over_shifts(ring, np.roll(units, window.next_step, axis=-1), kept, question)
    return ranked(np.arange(len(window)), r, shifts, question, kept[0], like)
