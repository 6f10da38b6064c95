"""Follows the steps and the monitors' evidence in step order, and yields the incidents' messages."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from comove.base.arrays import Array, Ints
from comove_services.config.pipeline import Config
from comove_services.protocol.blocks import Block
from comove_services.protocol.headers import AlertsHeader, Checkpoint, TallyHeader
from comove_services.protocol.messages import Incident
from comove_services.stages.digest.evidence import DiscordEvidence, PairEvidence, drift_finding, entropy_finding
from comove_services.stages.digest.groups import STRETCH, Groups, Sizes
from comove_services.stages.digest.incidents import Finding, Incidents
from comove_services.stages.digest.silence import Silence, feed_finding
from comove_services.stages.inputs.steps import Steps

# What a source brings when it comes back belongs to the same incident.
_AFTER_RETURN = 3


class IncidentWatch:
    """`done` is the last step that it has judged."""

    def __init__(self, config: Config, saved: Block[Checkpoint]) -> None:
        state = saved.header.state
        self.done: int = state.get("judged", saved.header.step)
        self.incidents = Incidents(state, saved.header.totals()["incidents_total"])
        self._notices: int = state.get("notices", 0)
        labels = [tuple(map(tuple, each)) for each in state.get("groups", [])]
        self._groups = groups = Groups(config, labels, dict(saved.arrays))
        self._sizes = Sizes(groups)
        self._silence, self._entropy = Silence(config, groups), {each.name: each for each in config.entropy}
        self._correlation = {each.name: each for each in config.correlation}
        recent = state.get("evidence", {})
        self._discords = {
            (key := f"discords.{each.name}"): DiscordEvidence(each, groups, recent.get(key)) for each in config.discord
        }
        self._pairs = {
            (key := f"{kind}.{each.name}"): PairEvidence(each, kind == "formed", groups, recent.get(key))
            for each in config.correlation
            for kind in ("formed", "broken")
        }

    def snapshot(self) -> tuple[dict[str, Any], dict[str, Array]]:
        labels, arrays = self._groups.snapshot()
        state = {
            "judged": self.done,
            "open_incidents": list(self.incidents.open.values()),
            "notices": self._notices,
            "groups": labels,
            "evidence": {key: each.snapshot() for key, each in (self._discords | self._pairs).items()},
        }
        return state, arrays

    def pass_over(self, shards: Sequence[Steps]) -> None:
        """Steps that have been judged, and are read again for their streams' names."""
        self._groups.count_values(shards)

    def follow(self, shards: Sequence[Steps], tallies: Sequence[Block[AlertsHeader]]) -> Iterator[Incident]:
        """Steps within one stretch, and blocks that have their discords and entropy alerts."""
        first, times, groups = shards[0].first_step, shards[0].times, self._groups
        if first // STRETCH > self.done // STRETCH:
            yield from self._close_stretch(first, int(times[0]))
        counts = groups.count_values(shards)
        self.done = first + len(times) - 1
        findings, returns = self._silence.follow(first, times, counts)
        self._sizes.follow(first, counts)
        for evidence in self._discords.values():
            findings += evidence.follow(first, times, tallies)
        findings += [
            entropy_finding(alert, self._entropy[alert.monitor], groups)
            for block in tallies
            for alert in block.header.alerts
            if alert.type != "discord" and alert.monitor in self._entropy and alert.step >= first
        ]
        live = [finding for finding in findings if finding.ts >= shards[0].live_from]
        yield from self._in_order(first, times, live, returns)

    def _in_order(
        self, first: int, times: Ints, findings: list[Finding], returns: list[tuple[int, int]]
    ) -> Iterator[Incident]:
        incidents = self.incidents
        findings.sort(key=lambda finding: (finding.group, finding.cause, finding.monitor or ""))
        at_step: dict[int, list[Finding]] = {step: [] for step, _ in returns}
        for finding in findings:
            at_step.setdefault(finding.step, []).append(finding)
        for step in [*sorted(at_step), self.done + 1]:
            for until, group in incidents.due(step - 1):
                yield incidents.resolve(group, int(times[max(0, until - first)]))
            for row in (row for at, row in returns if at == step):
                incidents.release(self._groups.labels[row], step + _AFTER_RETURN)
            for finding in at_step.get(step, ()):
                yield from incidents.note(finding)

    def _close_stretch(self, step: int, time: int) -> Iterator[Incident]:
        groups = self._groups
        active, grown = self._sizes.close_stretch()
        for evidence in (self._discords | self._pairs).values():
            evidence.baseline.close_stretch(active, grown)
        gone = self._silence.forgotten(step)
        watched = {groups.labels[row] for row in np.flatnonzero(~gone & (groups["last_step"] >= 0)).tolist()}
        # A group is also gone if the config now draws groups in another way.
        for group, incident in sorted(self.incidents.open.items()):
            if incident.held and group and group not in watched:
                yield self.incidents.resolve(group, time, "No more values are expected from")
        groups.forget(gone)

    def follow_pairs(self, parts: Sequence[TallyHeader]) -> Iterator[Incident]:
        """An evaluation at the step that was judged last."""
        first = parts[0]
        drifted = [alert for part in parts for alert in part.tally.drifted if alert.monitor in self._correlation]
        for alert in sorted(drifted, key=lambda each: (-(each.z or 0), each.a, each.b)) if first.live else ():
            yield from self.incidents.note(
                drift_finding(first.step, alert, self._correlation[alert.monitor], self._groups)
            )
        for evidence in self._pairs.values():
            if evidence.monitor.name == first.monitor and first.step == self.done:
                changed: Counter[str] = Counter()
                for part in parts:
                    changed.update(part.tally.formed if evidence.formed else part.tally.broken)
                for finding in sorted(evidence.follow(first.step, first.ts, changed), key=lambda each: each.group):
                    yield from self.incidents.note(finding) if first.live else ()

    def follow_silence(self, notice: AlertsHeader) -> Iterator[Incident]:
        """The normalizer's, of the whole feed. After a restart, it may be read again."""
        if notice.silence and notice.through > self._notices:
            self._notices, (since, now) = notice.through, notice.silence
            if () in self.incidents.open:
                yield self.incidents.resolve((), now)
            if since:
                yield from self.incidents.note(feed_finding(self.done, since, now))
