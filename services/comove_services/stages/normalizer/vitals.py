"""What the normalizer tells of a feed's health: when its last tick came, and how late the late ones were."""

import numpy as np
from msgspec import Struct

from comove.base.units import SECOND
from comove.tables.hours import CLOSED
from comove_services.config.pipeline import Config
from comove_services.protocol.blocks import Block
from comove_services.protocol.headers import FEED_SENDER, AlertsHeader
from comove_services.protocol.messages import ENTROPY_TALLIES, TALLIES
from comove_services.protocol.stage import Output, block_outputs

_RECENTLY, _SHORTEST_SILENCE = 600 * SECOND, 60 * SECOND
# A daily feed rests for four days over a long weekend.
_SPACINGS_OF_SILENCE = 5


class Vitals(Struct):
    """Times are the wall clock's, in nanoseconds. `late` counts a run of late ticks, of which one needed `needed`."""

    last_tick: int = 0
    last_late: int = 0
    late: int = 0
    needed: int = 0
    silent_since: int = 0
    notices: int = 0

    def note_late(self, now: int, count: int, needed: int) -> None:
        if now > self.last_late + _RECENTLY:
            self.late = self.needed = 0
        self.last_late, self.late, self.needed = now, self.late + count, max(self.needed, needed)

    def recently_late(self, now: int) -> int:
        return self.late if now <= self.last_late + _RECENTLY else 0

    def silence(self, config: Config, now: int, spacings: list[float], lateness: int) -> int:
        """How long no tick has come, if that is far longer than is usual for this feed while its market is open."""
        known = [spacing for spacing in spacings if spacing] or [1]
        usual = np.quantile(known, 0.75, method="lower") * config.step_ns
        limit = int(max(_SHORTEST_SILENCE, lateness, _SPACINGS_OF_SILENCE * usual))
        if not self.last_tick or now - self.last_tick < limit:
            return 0
        if hours := config.trading_hours:
            then, current = hours.sessions(np.array([now - limit, now]))
            if current == CLOSED or then != current:
                return 0
        return now - self.last_tick

    def notice(self, silence: int, now: int) -> list[Output]:
        """Tells the digest when a silence has begun, and when it has ended."""
        if self.silent_since == self.last_tick or not (silence or self.silent_since):
            return []
        self.silent_since, self.notices = self.last_tick if silence else 0, self.notices + 1
        header = AlertsHeader(self.notices, [], silence=(self.silent_since // 10**6, now // 10**6))
        return block_outputs(TALLIES, [ENTROPY_TALLIES], Block(header, sender=FEED_SENDER))
