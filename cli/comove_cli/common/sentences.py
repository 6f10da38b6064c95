"""Public messages on standard output: sentences on a terminal, JSON Lines anywhere else."""

import sys
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import msgspec

from comove.base.wording import counted
from comove_services.protocol.messages import ALERTS, INCIDENTS

Message = dict[str, Any]

_WIDTH = 118
_DISCORD_KINDS = {"spike": "a spike or jump", "shape": "an odd shape", "level": "a new level", "flat": "a flat line"}


def in_words(message: bytes, zone: str | None = None) -> str:
    fields: Message = msgspec.json.decode(message)
    kind = fields.get("type", "")
    if kind == "digest":
        lines = [line if len(line) <= _WIDTH else line[: _WIDTH - 1] + "…" for line in _digest(fields, zone)]
    elif kind.startswith("incident."):
        severity = "" if kind == "incident.resolved" else f"{fields['severity'].upper()}: "
        lines = [f"{_clock(fields['ts'], zone)}  {kind:<15}  {severity}{fields['summary']}"]
    elif kind:
        lines = [f"{_clock(fields['ts'], zone)}  {kind:<15}  {fields['monitor']}: {_alert(fields)}"]
    else:
        lines = [message.decode()]
    # A stream's name must not be able to steer the terminal.
    return "\n".join("".join(letter if letter.isprintable() else "?" for letter in line) for line in lines)


def _clock(ts: int, zone: str | None) -> str:
    time = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=ts)
    return f"{time.astimezone(ZoneInfo(zone)):%Y-%m-%d %H:%M:%S %Z}" if zone else f"{time:%Y-%m-%d %H:%M:%S}"


def _alert(alert: Message) -> str:
    kind = alert["type"]
    if kind.startswith("pair."):
        absent = "the monitor was retired" if alert.get("reason") == "retired" else "one of them sat out"
        outcome = absent if alert["correlation"] is None else f"r = {alert['correlation']:+.3f}"
        return f"{alert['a']} ~ {alert['b']}  {outcome}" + (f", lag {alert['lag']}" if alert.get("lag") else "")
    if kind.startswith("spread."):
        outcome = "one of them has no value" if alert["z"] is None else f"z = {alert['z']:+.2f}"
        return f"{alert['a']} ~ {alert['b']}  {outcome}, hedge ratio {alert['hedge_ratio']:.4g}"
    if kind.startswith("drift."):
        outcome = "one of them sat out" if alert["correlation"] is None else f"r = {alert['correlation']:+.3f}"
        return f"{alert['a']} ~ {alert['b']}  {outcome}, usually {alert['usual']:+.3f}"
    if kind == "discord":
        score = f", score {alert['score']:.1f}" if alert.get("score") else ""
        return f"{alert['stream']}  {_DISCORD_KINDS[alert.get('kind', 'shape')]}{score}"
    sizes = ", ".join(str(cluster["size"]) for cluster in alert["clusters"])
    change = "split" if kind == "entropy.rise" else "formed"
    usual = f"usually {alert['low']:.2f} to {alert['high']:.2f}"
    return f"{alert['entropy']:.2f} bits, {usual}; clusters of {sizes} {change}"


def _digest(digest: Message, zone: str | None) -> list[str]:
    counts = ", ".join(f"{count:,} {kind}" for kind, count in digest["counts"].items()) or "no alerts"
    lines = [f"{_clock(digest['ts'], zone)}  {digest['monitor'] or 'digest'}: {counts}"]
    if digest["monitor"] and digest["counts"]:
        state = f"{counted(digest['open_pairs'], 'pair')} open in {counted(digest['clusters'], 'cluster')}"
        lines.append(f"  {state}, after {counted(digest['merges'], 'merge')} and {counted(digest['splits'], 'split')}")
    for label, word in (("merged", "from"), ("split", "into")):
        for cluster in digest[label]:
            parts = " + ".join(f"{size:,}" for size in cluster["parts"])
            parts += " + …" * (sum(cluster["parts"]) < cluster["size"])
            lines.append(
                f"  {label:<8} {cluster['size']:,} {word} {parts}: {_some(cluster['streams'], cluster['size'])}"
            )
    lines += [f"  broke    {p['a']} ~ {p['b']}, open since {_clock(p['since'], zone)}" for p in digest["longest_lived"]]
    for label, group in (("alone", digest["alone"]), *(("discords", group) for group in digest["discords"])):
        if group["count"]:
            lines.append(f"  {label:<8} {_some(group['streams'], group['count'])}")
    return lines


def _some(streams: list[str], count: int) -> str:
    return ", ".join(streams) + (f" and {count - len(streams):,} more" if count > len(streams) else "")


def default_topics() -> tuple[str, ...]:
    """A program that reads the alerts is given nothing else."""
    return (INCIDENTS, *ALERTS) if sys.stdout.isatty() else ALERTS


def print_messages(messages: Iterable[bytes], zone: str | None) -> None:
    if sys.stdout.isatty():
        messages = (in_words(message, zone).encode() for message in messages)
    sys.stdout.buffer.writelines(message + b"\n" for message in messages)
    sys.stdout.buffer.flush()
