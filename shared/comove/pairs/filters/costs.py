"""What each counted piece of work costs, in nanoseconds on one AVX2 core. Only the ratios matter."""

from comove.windows.settings import WindowSettings

CALL = 10_000.0  # one trip from Python into a kernel
MULTIPLY = 0.048  # one float32 multiply-add in a matrix product
SCAN = 0.2  # looking at one entry of a product
RUNNING_SUM = 0.5  # reading one float32 sum from memory and writing it back
PLACING = 19.0  # putting one series into its cell
CELL = 1.5  # one cell, full or empty
MEETING = 0.52  # comparing one word of two signatures
CLOSE_MEETING = 35.0  # comparing the rest, and finding the first grid that they share
CANDIDATE = 20.0  # listing and merging one candidate
SORTING = 18.0  # sorting one candidate
FOLLOW = 0.35  # one float64 multiply-add on values in cache
CHECK = 0.7  # one float64 multiply-add on values that come from memory
DENSE_ENTRY = 3.0  # keeping one float64 sum, and looking at it
SETTLED = 20.0  # listing and merging one pair whose r is known
BOX = 0.03  # one pair's share of comparing boxes
ORDERING = 1400.0  # putting one series into its box, for each half of a pair

# How often a candidate is new, in the time that a window takes to slide past: if its r wanders like that of two
# random walks, or if only a sketch's luck proposes it.
RESTLESS, FLICKERING = 5.0, 12.0


def candidate(settings: WindowSettings, renewals: float) -> float:
    """One evaluation of a candidate at one lag: following it, or checking its whole window if it is new."""
    new = min(1.0, renewals * settings.every / settings.window) if settings.slides else 1.0
    checking = settings.window * (CHECK if settings.window > 128 else FOLLOW)
    return CANDIDATE + new * checking + (1 - new) * 2 * settings.every * FOLLOW
