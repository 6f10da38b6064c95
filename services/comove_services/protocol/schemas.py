"""A JSON Schema for each message. `python -m comove_services.protocol.schemas` rewrites `schemas/`."""

import json
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from comove_services.config.ticks import TICKS
from comove_services.protocol import headers, messages
from comove_services.protocol.blocks import Envelope

MESSAGE_TYPES: dict[str, Any] = {
    TICKS: messages.Tick | list[messages.Tick],
    "ticks.end-of-replay": messages.EndOfReplay,
    messages.COLUMNS: Envelope[headers.ColumnsHeader],
    messages.STEPS: Envelope[headers.StepsHeader],
    messages.CELLS: Envelope[headers.CellsHeader],
    messages.CANDIDATES: Envelope[headers.CandidatesHeader],
    messages.PAIR_ALERTS: (messages.PairAlert, messages.SpreadAlert, messages.DriftAlert),
    messages.DISCORD_ALERTS: messages.DiscordAlert,
    messages.ENTROPY_ALERTS: messages.EntropyAlert,
    messages.BACKFILL: Envelope[headers.BackfillHeader],
    messages.TALLIES: (Envelope[headers.TallyHeader], Envelope[headers.AlertsHeader]),
    messages.DIGEST: messages.Digest,
    messages.INCIDENTS: messages.Incident,
    messages.WATCH: messages.WatchPoint,
    messages.PAIRS: messages.OpenPair,
    messages.ENTROPY: messages.EntropyPoint,
    messages.DEAD_LETTERS: messages.DeadLetter,
    messages.STATE: Envelope[headers.Checkpoint],
    "state.config": Envelope[headers.StoredConfig],
}


def decoded(topic: str, value: bytes | None) -> Any:
    """A message of a public topic, or None if comove did not write it."""
    for decoder in _decoders(topic):
        with suppress(ValueError, RecursionError):
            message = decoder.decode(value or b"")
            return message if abs(getattr(message, "ts", 0)) <= messages.LATEST_TIME else None
    return None


@cache
def _decoders(topic: str) -> list[msgspec.json.Decoder[Any]]:
    return list(map(msgspec.json.Decoder, kinds if isinstance(kinds := MESSAGE_TYPES[topic], tuple) else [kinds]))


def schemas() -> dict[str, dict[str, Any]]:
    """By file name."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {f"{name}.json": dialect | _schema(kind) for name, kind in MESSAGE_TYPES.items()}


def _schema(kind: Any) -> dict[str, Any]:
    """A tuple lists the messages that share a topic, since msgspec has no union of structs without tags."""
    if not isinstance(kind, tuple):
        return msgspec.json.schema(kind)
    choices, definitions = msgspec.json.schema_components(kind)
    return {"anyOf": choices, "$defs": definitions}


if __name__ == "__main__":
    for file, schema in schemas().items():
        Path("schemas", file).write_text(json.dumps(schema, indent=2) + "\n")
