"""Checkpoints in words: what the pipeline has seen, and why a monitor may be silent."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from comove.base.units import SECOND
from comove.base.wording import counted, utc_text
from comove.tables.steps import format_duration
from comove.windows.attendance import SITTING_OUT
from comove.windows.transforms import steps_used
from comove_services.config.monitors import Correlation, Discord, Entropy
from comove_services.config.pipeline import Config
from comove_services.protocol.headers import Checkpoint

Checkpoints = Mapping[str, Sequence[Checkpoint]]


class _Summed:
    """One monitor's reports, over all the partitions of a service."""

    def __init__(self, checkpoints: Checkpoints, service: str, monitor: str = "") -> None:
        self._reports = [r for saved in checkpoints.get(service, ()) for r in saved.reports if r.monitor == monitor]
        self.figures: Counter[str] = Counter()
        for report in self._reports:
            self.figures.update({name: round(value) for name, value in report.figures.items()})

    def note(self, key: str, partitions: int = 1) -> str:
        return ", ".join(sorted({report.notes.get(key, "") for report in self._reports} - {""})[:partitions])


def current_streams(normalizer: Checkpoint) -> list[str]:
    return [name for shard in normalizer.state.get("names", ()) for name in shard if name]


def explain(config: Config, checkpoints: Checkpoints) -> Iterator[str]:
    steps = max((saved.step + 1 for saved in checkpoints.get("normalizer", ())), default=0)
    yield from _ticks(config, _Summed(checkpoints, "normalizer"), steps)
    for correlation in config.correlation:
        yield from _correlation(correlation, checkpoints, steps)
    for discord in config.discord:
        yield _discord_or_entropy("discord", discord, _Summed(checkpoints, "discord-monitor", discord.name), steps)
    for entropy in config.entropy:
        yield _discord_or_entropy("entropy", entropy, _Summed(checkpoints, "entropy-monitor", entropy.name), steps)
    for saved in checkpoints.get("normalizer", ()):
        yield from _unmatched(config, current_streams(saved))
    if checkpoints.get("digest"):
        figures = _Summed(checkpoints, "digest").figures
        opened, groups = counted(figures["incidents_total"], "incident"), counted(figures["groups"], "group")
        yield f"{opened} in {groups} of streams; {figures['incidents_open']:,} open now."


def _unmatched(config: Config, names: list[str]) -> Iterator[str]:
    """A monitor none of whose patterns match says so itself."""
    for monitor in config.monitors:
        patterns = [
            each for each in (*monitor.streams, *monitor.transforms) if each != "*" and not each.startswith("!")
        ]
        idle = [pattern for pattern in patterns if not any(fnmatchcase(name, pattern) for name in names)]
        if idle and any(map(monitor.matches, names)):
            yield f"{type(monitor).__name__.lower()} {monitor.name!r}: no current stream matches {idle}."
    found = {key for name in names[:: 1 + len(names) // 10_000] for key, _ in config.incidents.group_of(name)}
    if names and (missing := [key for key in config.incidents.by if key not in found]):
        yield f"incidents.by has {missing}, but streams such as {names[0]!r} have no such label. Set incidents.labels."


def _ticks(config: Config, summed: _Summed, steps: int) -> Iterator[str]:
    figures = summed.figures
    line = f"{figures['ticks_total']:,} ticks read; {figures['streams']:,} streams; {steps:,} steps closed"
    if steps:
        line += f", up to {utc_text(figures['watermark_seconds'])}"
    yield line + "."
    yield from _timing(figures, steps)
    if figures["messages_total"] and not figures["ticks_total"]:
        yield f"None of the {figures['messages_total']:,} messages held a tick. `comove preview` shows why."
    if outside := figures["ticks_outside_hours_total"]:
        yield f"{outside:,} were outside the hours {config.hours} in {config.zone}."
    if skipped := figures["ticks_skipped_total"]:
        yield f"{skipped:,} were passed over, as before `start`, or as overlap between a backfill and other ticks."
    for name, count in figures.items():
        reason = name.removeprefix("ticks_").removesuffix("_total").replace("_", "-")
        if detail := summed.note(reason):
            yield f"{count:,} set aside as {reason}: {detail}."
    if figures["streams_seldom"]:
        stride = figures["seldom_stride_steps"]
        longer = format_duration(stride * config.step_ns)
        yield (
            f"{counted(figures['streams_seldom'], 'stream')} cannot take part, reporting only every {stride:,} "
            f'steps ({summed.note("seldom")}). Try step = "{longer}", or max_gap = {stride}.'
        )


def _timing(figures: Counter[str], steps: int) -> Iterator[str]:
    def duration(name: str) -> str:
        return format_duration(figures[f"{name}_seconds"] * SECOND) if figures[f"{name}_seconds"] else "0s"

    if figures["ticks_open"] and not steps:
        yield f"A step closes when most streams are {duration('lateness')} past its end, or all have fallen silent."
    if figures["silent_seconds"]:
        yield f"The feed is silent: no tick has come since {utc_text(figures['last_tick_seconds'])}."
    elif figures["last_tick_seconds"] and figures["lateness_seconds"]:
        yield f"The last tick came at {utc_text(figures['last_tick_seconds'])}. Steps wait {duration('lateness')}."
    if figures["ticks_late_total"] and (needed := figures["lateness_needed_seconds"]):
        yield f'The latest late ticks were up to {needed:,} s behind. lateness = "{needed + 1}s" would have kept them.'
    if gaps := figures["gaps_total"]:
        yield f"{counted(gaps, 'gap')} in the whole feed, across which no change was taken."
    if rewinds := figures["rewinds_total"]:
        yield f"Most clocks jumped ahead and were put right {counted(rewinds, 'time')}, so some steps have wrong times."


def _filling(steps: int, needed: int) -> str:
    return f"the window is {min(99, 100 * steps // needed)}% full ({steps:,} of {needed:,} steps), so no alert yet."


def _correlation(monitor: Correlation, checkpoints: Checkpoints, steps: int) -> Iterator[str]:
    label, needed = f"correlation {monitor.name!r}:", monitor.settings.first_evaluation + 1
    sketched = _Summed(checkpoints, "sketcher", monitor.name)
    figures = sketched.figures + _Summed(checkpoints, "verifier", monitor.name).figures
    if steps < needed:
        yield f"{label} {_filling(steps, needed)}"
    elif not sketched.note("method"):
        yield f"{label} not evaluated yet. If it was added later, it needs {needed:,} stored or new steps."
    elif not figures["series"]:
        yield f"{label} no stream matches {monitor.streams}."
    else:
        yield (
            f"{label} {figures['series']:,} series; {counted(figures['alerts_total'], 'alert')}; "
            f"{counted(figures['open_pairs'], 'pair')} open at threshold {monitor.threshold}. "
            f"Method: {sketched.note('method', partitions=3)}."
        )
        for kind, reason in SITTING_OUT.values():
            if figures[key := f"series_{kind}"]:
                yield f"  {figures[key]:,} series sat out the last window {reason}, such as {sketched.note(key)}."
        if audited := figures["audit_pairs_total"]:
            yield f"  Audits: the sketch had found {figures['audit_found_total']:,} of {audited:,} pairs."
        if carried := figures["values_carried"]:
            yield f"  {carried / (carried + figures['values_present']):.1%} of values were carried forward."
        if figures["values_unusable"]:
            yield f"  {figures['values_unusable']:,} values were left as holes (infinite, or too low to transform)."


def _discord_or_entropy(kind: str, monitor: Discord | Entropy, summed: _Summed, steps: int) -> str:
    label = f"{kind} {monitor.name!r}:"
    needed = (
        monitor.window + steps_used(monitor.longest_transform)
        if isinstance(monitor, Entropy)
        else monitor.blank.warm_up
    )
    if steps < needed:
        return f"{label} {_filling(steps, needed)}"
    line = f"{label} {summed.figures['series']:,} series; {counted(summed.figures['alerts_total'], 'alert')}."
    if not summed.figures["series"]:
        line += f" No stream that matches {monitor.streams} is taking part."
    if isinstance(monitor, Entropy) and steps < needed + 3 * monitor.window:
        line += " It learns the usual range for three windows before it alerts."
    return line
