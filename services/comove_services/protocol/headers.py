"""The headers of the blocks in internal topics. Like the public messages, each has a schema."""

from collections import Counter
from typing import Any

import msgspec
from msgspec import Struct, field

from comove.kernels.ticks import NEVER
from comove.pairs.filters.settings import Method
from comove.tables.steps import Grid
from comove_services.config.pipeline import Config
from comove_services.protocol.messages import BrokenPair, DriftAlert

LONGEST_LIVED = 5
# A block of steps starts fewer than so many steps after the last keyframe did.
KEYFRAME_EVERY = 64
# The normalizer, among the senders of entropy tallies.
FEED_SENDER = 1 << 16
# Rises are whole numbers of 1 / RISE_UNIT, so that their sum is the same in any order.
RISE_UNIT = 256


class BackfillHeader(Struct):
    """Ticks of history, in time order. Arrays: `streams` (places in `names`), `times` (ns) and `values`."""

    names: list[str]


class ColumnsHeader(Struct):
    """The ticks of so many `messages` of a tick partition, which has now been read up to the offset `end`.

    If there are any, arrays: `streams` (numbers), `times` (ns) and `values`. `names` has those of the numbers from
    `first_number` on. Where that is 0, earlier numbers are void. By reason, `refused` counts the dead letters, and
    `details` has the last one's. `ends_replay` says that the last message was the end marker.
    """

    topic: str
    partition: int
    end: int
    messages: int
    first_number: int
    names: list[str] = []
    refused: dict[str, int] = {}
    details: dict[str, str] = {}
    ends_replay: bool = False


class StepsHeader(Struct):
    """Consecutive steps of one shard. Arrays: `times` (ms), `values` (steps x slots, NaN for none), and `elapsed`.

    A keyframe has the whole `roster`, a name or null for each slot. Other blocks list only who `joined`. `elapsed` is
    the time since the step before, in steps, or infinite across a close or a long gap.
    Steps that start before `live_from` (ms) raise no alert.
    """

    first_step: int
    names: list[str | None] | None = field(default=None, name="roster")
    joined: dict[int, str] = {}
    live_from: int = NEVER


class WindowHeader(Struct):
    monitor: str
    step: int


class CellsHeader(WindowHeader):
    """One shard's part of a window, which also marks its end, and the `method` that the shard planned.

    If it can take part in a sketch, arrays: `slots`, `signatures`. Those of lagged windows follow the first `current`.
    If not, it may also stand for the `following` windows, each a step and a monitor.
    """

    method: Method
    current: int = 0
    following: list[tuple[int, str]] = []


class CandidatesHeader(WindowHeader):
    """What the cells of one partition proposed. Arrays: `tiles`, and `keys` (slot << 32 | slot) sorted by tile.

    `methods` has each shard's. A tile is a candidate as a whole unless both are `sketch`. `plan` names the grid.
    If none is, it may also stand for the `following` windows.
    """

    plan: str
    methods: list[Method]
    following: list[tuple[int, str]] = []


class Tally(Struct):
    """A window's alerts by type, and the longest-lived pairs among them.

    By stream, `formed` counts its new pairs, and `broken` its long-lived ones whose correlation fell. `drifted`
    are the watched pairs that broke from their own past.
    """

    counts: dict[str, int] = {}
    longest_lived: list[BrokenPair] = []
    formed: dict[str, int] = {}
    broken: dict[str, int] = {}
    drifted: list[DriftAlert] = []


class TallyHeader(WindowHeader):
    """One verifier partition's part of a digest. `clusters` are the connected groups of its own open pairs."""

    ts: int
    live: bool
    tally: Tally
    open_pairs: int
    clusters: list[list[str]]


class AlertSummary(Struct, omit_defaults=True):
    """A discord or entropy alert, as far as the digest needs it. `levels` are an entropy, its `low` and its `high`."""

    step: int
    ts: int
    type: str
    monitor: str
    stream: str = ""
    streams: list[str] = []
    levels: list[float] = []


class AlertsHeader(Struct, omit_defaults=True):
    """One discord shard or entropy partition has raised all its alerts `through` this step. These are the latest.

    Arrays, by discord monitor: a row for each rise of a score, with its step, amount, kind and place in `streams`.
    From the normalizer, `through` numbers its notices, and `silence` has two times of the wall clock (ms): that of the
    feed's last tick, or 0 if ticks have come again, and now.
    """

    through: int
    alerts: list[AlertSummary] = field(name="sightings")
    streams: list[str] = []
    silence: tuple[int, int] | None = None


class Report(Struct):
    """Figures for metrics and `comove status`, about one monitor, or about none in particular."""

    monitor: str = ""
    figures: dict[str, float] = {}
    notes: dict[str, str] = {}


class RunnerState(Struct, omit_defaults=True):
    """What the Kafka runner adds to a stage's checkpoint. Times are the wall clock's, in epoch seconds.

    At `progress_at` the stage last moved on, or had nothing to do. A decoder has the ids of its topics, how many
    messages of each have `expired` unread, and when each was last found `recreated`. The normalizer has why the broker
    will not let the internal topics be trimmed.
    """

    progress_at: float = 0
    topic_ids: dict[str, str] = {}
    expired: dict[str, int] = {}
    expired_at: float = 0
    recreated: dict[str, float] = {}
    trim_refusal: str = ""


class Checkpoint(Struct):
    """How far one partition of a service has come, and the [topic, partition, offset] to read again from."""

    offsets: list[tuple[str, int, int]]
    step: int
    monitor: str = ""
    reports: list[Report] = []
    state: dict[str, Any] = {}
    runner: RunnerState = field(default_factory=RunnerState)

    def totals(self, monitor: str = "") -> Counter[str]:
        """The counters that a new stage carries on from."""
        figures = next((report.figures for report in self.reports if report.monitor == monitor), {})
        return Counter({name: int(value) for name, value in figures.items() if name.endswith("_total")})


class StoredConfig(Struct):
    """The settings that stored state depends on: the pipeline's, and each monitor's, which are null once it retires.

    `topic_ids` has Kafka's id for each topic that holds state, which changes if the topic is deleted and made again.
    """

    settings: dict[str, Any]
    monitors: dict[str, dict[str, Any] | None]
    topic_ids: dict[str, str] = {}


class Progress(msgspec.Struct):
    """Times that a checkpoint keeps, in nanoseconds. `last_step` is the start of the last one written.

    Steps that end by `open_from` may close. Ticks before `start` or `history_end` are passed over, and steps before
    `live_from` raise no alert. `days_in` is the zone whose calendar steps of whole days follow, if any does.
    `history_step` is the latest step of a backfill that is being read. `spacings` are those of the latest steps.
    """

    open_from: int = NEVER
    last_step: int = NEVER
    live_from: int = NEVER
    start: int = NEVER
    history_step: int = NEVER
    history_end: int = NEVER
    spacings: list[float] | None = None
    gaps: int = 0
    days_in: str | None = None

    @classmethod
    def of(cls, saved: Checkpoint, config: Config) -> "Progress":
        new = {"start": NEVER if config.start_ns is None else config.start_ns, "days_in": config.zone or "UTC"}
        return msgspec.convert(saved.state.get("progress", new), cls)

    def grid(self, config: Config) -> Grid:
        return Grid.local(config.step_ns, self.days_in) if self.days_in else Grid(config.step_ns)
