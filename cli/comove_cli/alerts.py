"""Alerts on standard output: sentences on a terminal, JSON Lines anywhere else."""

import sys
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from comove.arrays import Array
from comove.steps import Ticks
from comove_cli.progress import announce_compiling, bar, note
from comove_services.runtime.config import Config
from comove_services.runtime.explain import explain
from comove_services.runtime.local import LocalPipeline
from comove_services.runtime.messages import ALERTS


class _Stamped(msgspec.Struct):
    ts: int


def print_messages(messages: Iterable[bytes]) -> None:
    if sys.stdout.isatty():
        messages = (_sentence(message).encode() for message in messages)
    sys.stdout.buffer.writelines(message + b"\n" for message in messages)
    sys.stdout.buffer.flush()


def _sentence(message: bytes) -> str:
    alert: dict[str, Any] = msgspec.json.decode(message)
    kind, text = alert.get("type", ""), message.decode()
    if kind.startswith("pair."):
        outcome = "one of them sat out" if alert["correlation"] is None else f"r = {alert['correlation']:+.3f}"
        text = f"{alert['a']} ~ {alert['b']}  {outcome}" + (f", lag {alert['lag']}" if alert.get("lag") else "")
    elif kind.startswith("spread."):
        outcome = "one of them has no value" if alert["z"] is None else f"z = {alert['z']:+.2f}"
        text = f"{alert['a']} ~ {alert['b']}  {outcome}, hedge ratio {alert['hedge_ratio']:.4g}"
    elif kind == "discord":
        text = f"{alert['stream']}  distance {alert['distance']:.2f}, against {alert['baseline']:.2f} before"
    elif kind:
        sizes = ", ".join(str(cluster["size"]) for cluster in alert["clusters"])
        change = "split" if kind == "entropy.rise" else "formed"
        usual = f"usually {alert['low']:.2f} to {alert['high']:.2f}"
        text = f"{alert['entropy']:.2f} bits, {usual}; clusters of {sizes} {change}"
    if kind:
        time = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=alert["ts"])
        text = f"{time:%Y-%m-%d %H:%M:%S}  {kind:<15}  {alert['monitor']}: {text}"
    # A stream's name must not be able to steer the terminal.
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def run_in_process(config: Config, names: Array, ticks: Ticks) -> None:
    announce_compiling()
    pipeline, stamp = LocalPipeline(config), msgspec.json.Decoder(_Stamped).decode
    with bar(len(ticks.times), "ticks") as progress:
        for taken, outputs in pipeline.run(names, ticks):
            if alerts := [output.value for output in outputs if output.topic in ALERTS and output.value]:
                progress.clear()
                print_messages(sorted(alerts, key=lambda alert: stamp(alert).ts))
            progress.update(taken - progress.n)
    note("\n".join(explain(pipeline.config, pipeline.checkpoints())))
