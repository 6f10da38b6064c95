"""What each figure in a stage's reports means. A metric is named `comove_` and its figure, with this as its help."""

from typing import get_args

from comove.windows.attendance import SITTING_OUT
from comove_services.protocol.messages import Refusal

DEAD_LETTER_TOTALS = {f"ticks_{reason.replace('-', '_')}_total": reason for reason in get_args(Refusal)}

FIGURES = {
    "step": "The number of the last step that is done",
    "progress_seconds": "When the service last moved on, or had nothing to do, in epoch seconds",
    "messages_total": "Messages read from the tick topics",
    "messages_expired_total": "Messages that the broker deleted from a tick topic before they were read",
    "trim_refused": "1 if the broker will not let the internal topics be trimmed",
    "ticks_total": "Ticks read, including those that were set aside",
    "ticks_skipped_total": "Ticks passed over, as before `start` or as already backfilled",
    "ticks_outside_hours_total": "Ticks dropped as outside the trading hours",
    **{name: f"Ticks or messages made dead letters for the reason {why}" for name, why in DEAD_LETTER_TOTALS.items()},
    "ticks_open": "Ticks that wait for their step to close",
    "ticks_held": "Ticks that wait beyond a jump in time",
    "ticks_late_recent": "Ticks that came too late, since ten minutes last passed without one",
    "gaps_total": "Gaps in the whole feed, across which no change was taken",
    "rewinds_total": "Times that most clocks were put back after a jump ahead",
    "streams": "Streams that have a slot",
    "streams_seldom": "Streams that report too seldom to take part",
    "seldom_stride_steps": "The median number of steps between the values of those that report too seldom",
    "watermark_seconds": "The end of the last closed step, in epoch seconds of the ticks' own time",
    "last_tick_seconds": "When the last tick came, in epoch seconds",
    "silent_seconds": "For how long no tick has come, or 0 if that is not unusual for this feed",
    "lateness_seconds": "How long a step waits for ticks after its end",
    "lateness_needed_seconds": "The lateness that would have kept the latest late ticks",
    "series": "Streams that the monitor has in this partition",
    **{f"series_{kind}": f"Series that sat out the last window {reason}" for kind, reason in SITTING_OUT.values()},
    "values_present": "Values that came with a tick, since the last restore",
    "values_carried": "Values carried forward over a gap, since the last restore",
    "values_unusable": "Values left as holes, being infinite or too low to transform, since the last restore",
    "meetings_total": "Pairs of signatures that met in a cell of the grid",
    "windows_total": "Windows evaluated",
    "candidates_total": "Pairs that a filter proposed, and whose correlation was computed",
    "alerts_total": "Alerts committed",
    "open_pairs": "Pairs that have formed and not broken",
    "audit_pairs_total": "True pairs that audits of the sketch have come upon",
    "audit_found_total": "Audited pairs that the sketch had found too",
    "audit_recall": "The share of audited pairs that the sketch had found",
    "stray_messages_total": "Messages that comove did not write, met in `pairs` by the last restore",
    "groups": "Groups of streams that are watched for incidents",
    "incidents_total": "Incidents opened",
    "incidents_open": "Incidents that are open now",
}
