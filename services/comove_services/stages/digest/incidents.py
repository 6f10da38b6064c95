"""From findings to incidents: each group has one at most, which opens, is updated and resolves."""

import heapq
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from comove.base.labels import metric_name
from comove.base.wording import counted, duration_text
from comove_services.config.incidents import Labels, labels_in
from comove_services.protocol.messages import Cause, Incident, IncidentType, alert_id

NAMED = 10
_RANKED = 5 * NAMED


class Finding(NamedTuple):
    """Evidence that stands out at `step`. It keeps an incident open for `hold` steps, or for good if that is None.

    `sentence` has `{group}` where the group is to be named. `streams` say how much each is involved.
    """

    step: int
    ts: int
    group: Labels
    cause: Cause
    critical: bool
    sentence: str
    streams: dict[str, float]
    monitor: str | None
    hold: int | None
    started: int | None = None


class OpenIncident(Struct):
    """`latest` is its last message. It resolves at step `until`, unless it is `held`."""

    latest: Incident
    until: int
    held: bool = False
    involved: dict[str, float] = {}
    monitors: list[str] = []


def group_text(group: Labels) -> str:
    if group in ((), (("streams", "*"),)):
        return "the feed"
    return group[0][1] if [key for key, _ in group] == ["streams"] else ",".join(map("=".join, group))


def shortened(streams: list[str], group: Labels) -> tuple[dict[str, str], str]:
    """For a sentence: each name without the labels in braces that all share, and those of them that `group` lacks."""
    labels = {stream: labels_in(stream) if stream.endswith("}") and stream[0] != "{" else {} for stream in streams}
    shared = set.intersection(*(set(each.items()) for each in labels.values()))
    names = {
        stream: metric_name(stream.partition("{")[0], dict(own.items() - shared)) if shared else stream
        for stream, own in labels.items()
    }
    rest = ", ".join(map("=".join, sorted(shared - set(group))))
    return names, rest and f" ({rest})"


def ranked(streams: dict[str, float], count: int) -> list[str]:
    return heapq.nsmallest(count, streams, key=lambda stream: (-streams[stream], stream))


def open_incidents(state: dict[str, Any]) -> list[OpenIncident]:
    """In the state of the digest's checkpoint."""
    return msgspec.convert(state.get("open_incidents", []), list[OpenIncident])


class Incidents:
    def __init__(self, state: dict[str, Any], opened: int) -> None:
        self.open: dict[Labels, OpenIncident] = {
            tuple(sorted(each.latest.labels.items())): each for each in open_incidents(state)
        }
        self.opened = opened

    def note(self, finding: Finding) -> Iterator[Incident]:
        group, is_new = finding.group, finding.group not in self.open
        if is_new:
            identity, started = alert_id("incident", finding.ts, *sum(group, ())), finding.started or finding.ts
            blank = Incident("", "incident.opened", identity, finding.ts, started, dict(group), "warning", "", [], [])
            self.open[group] = OpenIncident(blank, finding.step)
            self.opened += 1
        incident = self.open[group]
        incident.held |= finding.hold is None
        incident.until = max(incident.until, finding.step + (finding.hold or 0))
        involved = incident.involved | {
            stream: max(amount, incident.involved.get(stream, 0)) for stream, amount in finding.streams.items()
        }
        incident.involved = {stream: involved[stream] for stream in ranked(involved, _RANKED)}
        incident.monitors = sorted({*incident.monitors, *filter(None, [finding.monitor])})
        before = incident.latest
        causes = list(dict.fromkeys([*before.causes, finding.cause]))
        # Two kinds of evidence seldom agree by chance.
        severity = "critical" if finding.critical or len(causes) > 1 else before.severity
        if (causes, severity) != (before.causes, before.severity) or finding.hold is None:
            summary = finding.sentence.replace("{group}", group_text(group), 1)
            kind: IncidentType = "incident.opened" if is_new else "incident.updated"
            yield self._message(incident, kind, finding.ts, severity=severity, causes=causes, summary=summary)

    def release(self, group: Labels, until: int) -> None:
        """Let an incident that was held resolve, at that step at the earliest."""
        if (incident := self.open.get(group)) and incident.held:
            incident.held, incident.until = False, max(incident.until, until)

    def due(self, step: int) -> list[tuple[int, Labels]]:
        """Those that resolve by `step`, and when."""
        return sorted((each.until, group) for group, each in self.open.items() if each.until <= step and not each.held)

    def resolve(self, group: Labels, time: int, outcome: str | None = None) -> Incident:
        incident = self.open.pop(group)
        name, lasted = group_text(group), duration_text(max(time, incident.latest.ts) - incident.latest.started)
        usual = "Values come again from" if incident.latest.causes[-1] == "silence" else "Nothing new stands out in"
        summary = f"{outcome or usual} {name}, {lasted} after the incident began."
        return self._message(incident, "incident.resolved", time, summary=summary)

    @staticmethod
    def _message(incident: OpenIncident, kind: IncidentType, time: int, **changes: Any) -> Incident:
        before = incident.latest
        incident.latest = msgspec.structs.replace(
            before,
            id=alert_id(kind, before.incident, before.id),
            type=kind,
            ts=max(time, before.ts),
            streams=ranked(incident.involved, NAMED),
            monitors=incident.monitors,
            **changes,
        )
        return incident.latest


def some_streams(count: int, size: int) -> str:
    return f"{count:,} of {counted(size, 'stream')}" if count < size else counted(count, "stream")
