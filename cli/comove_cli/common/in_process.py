"""A file as a pipeline's ticks, and a run over them in this process."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import msgspec

from comove.base.arrays import Array
from comove.tables.files.read import tick_pieces
from comove.tables.steps import Ticks
from comove_cli.common import options
from comove_cli.common.progress import announce_compiling, bar, note
from comove_cli.common.sentences import print_messages
from comove_services.admin.explain import explain
from comove_services.config.pipeline import Config
from comove_services.protocol.messages import ALERTS, DIGEST
from comove_services.protocol.stage import Output
from comove_services.runners.local import LocalPipeline
from comove_services.stages import catalog

Pieces = Iterable[tuple[Array, Ticks]]


class _Stamped(msgspec.Struct):
    ts: int = 0


def run_in_process(config: Config, pieces: Pieces, history: Pieces = (), topics: Collection[str] = ALERTS) -> None:
    announce_compiling()
    services = [
        service for service in catalog.services_for(config) if DIGEST in topics or service is not catalog.DIGEST
    ]
    pipeline, stamp = LocalPipeline(config, services), msgspec.json.Decoder(_Stamped).decode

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


def pieces_of(source: options.Source, config: Config, path: str | None = None) -> Pieces:
    layout = replace(source.layout, zone=source.layout.zone or config.zone)
    return tick_pieces(path or source.path, layout, config.step_ns)
