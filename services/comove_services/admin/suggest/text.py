"""A commented config for a sample, and what it would raise on that sample."""

from collections import Counter
from typing import Any

import msgspec
import numpy as np

from comove.base.wording import counted
from comove.tables.steps import format_duration
from comove_services.admin.run import Run
from comove_services.admin.suggest.samples import Sample
from comove_services.admin.suggest.series import Findings, findings_in
from comove_services.config.pipeline import parse_config
from comove_services.protocol.messages import ALERTS, INCIDENTS

_WINDOW, _MANY_STREAMS, _FEWEST_FOR_ENTROPY = 60, 5000, 20
# Steps. Incidents need 256 of a group's past.
_WARM_UP = 300
_WHY = {
    "none": "The values are compared as they are.",
    "returns": "The values wander and are positive, like prices, so their returns are compared.",
    "diff": "The values wander, and would correlate by chance, so their changes are compared.",
    "rate": "The streams only rise, like counters, so their rates are compared.",
}


def config_text(sample: Sample, place: dict[str, dict[str, Any]], zone: str | None) -> tuple[str, str]:
    """The config, and one sentence on how it does on the sample. `place` has keys for `kafka` and `ticks`."""
    found = findings_in(sample.names, sample.ticks)
    spacing = "Most streams have a tick this often." if found.is_even else "Moves come unevenly; a step has several."
    top = f"# {spacing}\n{_keys(step=format_duration(found.step), zone=zone)}"
    text = "\n".join(
        [
            "",
            f"[kafka]\n{_keys(**place['kafka'])}",
            *_ticks(sample, place["ticks"]),
            *_monitors(found, len(sample.names)),
            "[incidents]\n# One is about the streams that share these labels, or else about all of a monitor's.\n"
            + (_keys(by=[found.label]) if found.label else '# by = ["host"]\n')
            + '# Notifications link to it.\ndashboard = "http://127.0.0.1:8080"\n',
            '# [[notify]]\n# alertmanager = "http://localhost:9093"\n',
        ]
    )
    verdict = _trial(top + text, sample, found)
    start = _start(sample, found.step) if place["ticks"]["topic"] else ""
    return f"# Written by `comove init`.\n# {verdict}\n\n{top}{start}{text}", verdict


def _start(sample: Sample, step: int) -> str:
    """Counted in steps that have ticks, as far as the sample goes. A few clocks may be far ahead."""
    times = sample.ticks.times
    steps = np.unique(times[: 1 + len(times) * 99 // 100] // step)[-_WARM_UP:]
    first = (int(steps[0]) - (_WARM_UP - len(steps))) * step
    why = "Early enough to warm up at once. Events before it would page someone now."
    return f"# {why}\nstart = {np.datetime64(first, 'ns').astype('M8[s]')}Z\n"


def _ticks(sample: Sample, keys: dict[str, Any]) -> list[str]:
    if not sample.format:
        return []
    said = f"The messages are {sample.format.name}." if sample.format.name else "A guess: see `comove preview`."
    # A registry's URL may hold a password.
    hidden = "# Set COMOVE_REGISTRY_URL.\n" * ("@" in sample.format.keys.get("registry", ""))
    keys = keys | sample.format.keys | ({"registry": None} if hidden else {})
    return [f"# {said}\n[ticks]\n{hidden}{_keys(**keys)}"]


def _monitors(found: Findings, streams: int) -> list[str]:
    why, rates = _WHY[found.others], dict.fromkeys(found.counters, "rate")
    if rates:
        why = f"The sample has {counted(found.counter_streams, 'counter')}. Their rates are compared with the rest."
    transform = _keys(transform=rates | {"*": found.others} if rates else found.others)
    windows = _keys(window=_WINDOW, every=1 if streams < _MANY_STREAMS else 10)
    # A level that wanders is odd whenever it is new, but a shift in any other level is worth an alert.
    for_discords = transform if rates or found.others != "none" else ""
    sections = [
        f'# Pairs that start or stop moving together.\n[[correlation]]\nname = "pairs"\n{windows}threshold = 0.9\n'
        f"# {why}\n{transform}",
        f'# Spikes, shifts, flat lines and new shapes.\n[[discord]]\nname = "discords"\n{for_discords}',
        f'# The whole locks together, or falls apart.\n[[entropy]]\nname = "structure"\n{windows}threshold = 0.8\n'
        + transform,
    ]
    return sections[: 3 if _FEWEST_FOR_ENTROPY <= streams < _MANY_STREAMS else 2]


def _trial(text: str, sample: Sample, found: Findings) -> str:
    counts: Counter[str] = Counter()
    for outputs in Run(parse_config(text), [INCIDENTS, *ALERTS]).outputs([(sample.names, sample.ticks)]):
        counts.update(msgspec.json.decode(output.value or b"")["type"] for output in outputs)
    steps = len(set((sample.ticks.times // found.step).tolist()))
    size = f"On the sample, {counted(steps, 'step')} of {counted(len(sample.names), 'stream')},"
    if steps <= _WINDOW:
        return f"{size} it raises 0 alerts, since a window takes {_WINDOW} steps."
    alerts = {kind: count for kind, count in sorted(counts.items()) if not kind.startswith("incident")}
    kinds = f" ({', '.join(f'{count:,} {kind}' for kind, count in alerts.items())})" * bool(alerts)
    incidents = counted(counts["incident.opened"], "incident")
    return f"{size} it raises {counted(sum(alerts.values()), 'alert')}{kinds} and opens {incidents}."


def _keys(**keys: Any) -> str:
    return "".join(f"{key} = {_toml(value)}\n" for key, value in keys.items() if value is not None)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_toml(key)} = {_toml(each)}' for key, each in value.items())} }}"
    # TOML reads JSON's strings, numbers and lists, but for one more letter that it wants escaped.
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode().replace("\x7f", "\\u007f")
