"""The headers of the blocks in internal topics. Like the public messages, each has a schema."""

from collections import Counter
from typing import Any

from msgspec import Struct

from comove.kernels.ticks import NEVER
from comove.pairs.settings import Method
from comove_services.runtime.messages import BrokenPair


class BackfillHeader(Struct):
    """Ticks of history, in time order. Arrays: `streams` (places in `names`), `times` (ns) and `values`."""

    names: list[str]


class StepsHeader(Struct):
    """Consecutive steps of one shard. Arrays: `times` (ms), `values` (steps x slots, NaN for none), and `opens`.

    A keyframe has the whole `roster`, a name or null for each slot. Other blocks list only who `joined`. `opens`
    flags the steps that begin a trading session. Steps that start before `live_from` (ms) raise no alert.
    """

    first_step: int
    roster: list[str | None] | None = None
    joined: dict[int, str] = {}
    live_from: int = NEVER


class WindowHeader(Struct):
    monitor: str
    step: int


class CellsHeader(WindowHeader):
    """One shard's part of a window, which also marks its end, and the `method` that the shard planned.

    If it can take part in a sketch, arrays: `slots`, `signatures`. Those of lagged windows follow the first `current`.
    """

    method: Method
    current: int = 0


class CandidatesHeader(WindowHeader):
    """What the cells of one partition proposed. Arrays: `tiles`, and `keys` (slot << 32 | slot) sorted by tile.

    `methods` has each shard's. A tile is a candidate as a whole unless both are `sketch`. `plan` names the grid.
    """

    plan: str
    methods: list[Method]


class Tally(Struct):
    """A window's alerts by type, and the longest-lived pairs among them."""

    counts: dict[str, int] = {}
    longest_lived: list[BrokenPair] = []


class TallyHeader(WindowHeader):
    """One verifier partition's part of a digest. `clusters` are the connected groups of its own open pairs."""

    ts: int
    live: bool
    tally: Tally
    open_pairs: int
    clusters: list[list[str]]


class Sighting(Struct):
    """A discord or entropy alert, as far as a digest needs it."""

    step: int
    ts: int
    type: str
    monitor: str
    stream: str = ""


class SightingsHeader(Struct):
    """One discord shard or entropy seat has raised all its alerts `through` this step. These are the latest."""

    through: int
    sightings: list[Sighting]


class Report(Struct):
    """Figures for metrics and `comove status`, about one monitor, or about none in particular."""

    monitor: str = ""
    figures: dict[str, float] = {}
    notes: dict[str, str] = {}


class Checkpoint(Struct):
    """How far one partition of a service has come, and the [topic, partition, offset] to read again from."""

    offsets: list[tuple[str, int, int]]
    step: int
    monitor: str = ""
    reports: list[Report] = []
    state: dict[str, Any] = {}

    def totals(self, monitor: str = "") -> Counter[str]:
        """The counters that a new stage carries on from."""
        figures = next((report.figures for report in self.reports if report.monitor == monitor), {})
        return Counter({name: int(value) for name, value in figures.items() if name.endswith("_total")})


class StoredConfig(Struct):
    """The settings that stored state depends on: the pipeline's, and each monitor's, which are null once it retires."""

    settings: dict[str, Any]
    monitors: dict[str, dict[str, Any] | None]
