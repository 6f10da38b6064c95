"""Alerts on standard output: sentences on a terminal, JSON Lines anywhere else."""

import sys
from collections.abc import Collection, Iterable

import msgspec

from comove.arrays import Array
from comove.steps import Ticks
from comove_cli.progress import announce_compiling, bar, note
from comove_cli.sentences import in_words
from comove_services.runtime.config import Config
from comove_services.runtime.explain import explain
from comove_services.runtime.local import LocalPipeline
from comove_services.runtime.messages import ALERTS, DIGEST
from comove_services.runtime.stage import Output

Pieces = Iterable[tuple[Array, Ticks]]


class _Stamped(msgspec.Struct):
    ts: int = 0


def print_messages(messages: Iterable[bytes]) -> None:
    if sys.stdout.isatty():
        messages = (in_words(message).encode() for message in messages)
    sys.stdout.buffer.writelines(message + b"\n" for message in messages)
    sys.stdout.buffer.flush()


def run_in_process(config: Config, pieces: Pieces, history: Pieces = (), topics: Collection[str] = ALERTS) -> None:
    announce_compiling()
    pipeline, stamp = LocalPipeline(config, DIGEST in topics), msgspec.json.Decoder(_Stamped).decode

    def show(batches: Iterable[list[Output]]) -> None:
        for outputs in batches:
            if wanted := [output.value for output in outputs if output.topic in topics and output.value]:
                progress.clear()
                print_messages(sorted(wanted, key=lambda message: stamp(message).ts))

    with bar(0, "ticks") as progress:
        for take, source in ((pipeline.backfill, history), (pipeline.run, pieces)):
            for names, ticks in source:
                show(take(names, ticks))
                progress.update(len(ticks.times))
        show(pipeline.finish())
    note("\n".join(explain(pipeline.config, pipeline.checkpoints())))
