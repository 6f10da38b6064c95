"""A file as a pipeline's ticks, and a run over them in this process."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from comove.base.arrays import Array
from comove.tables.files.read import tick_pieces
from comove.tables.steps import Grid, Ticks
from comove_cli.common import options
from comove_cli.common.progress import announce_compiling, bar, note
from comove_cli.common.sentences import print_messages
from comove_services.admin.captured import captured_ticks, is_captured
from comove_services.admin.run import Pieces, Run
from comove_services.config.pipeline import Config


def run_in_process(config: Config, pieces: Pieces, history: Pieces, topics: Collection[str]) -> None:
    announce_compiling()
    run = Run(config, topics)

    def counted(source: Pieces) -> Iterator[tuple[Array, Ticks]]:
        for names, ticks in source:
            yield names, ticks
            progress.update(len(ticks.times))

    with bar(0, "ticks") as progress:
        for outputs in run.outputs(counted(pieces), counted(history)):
            progress.clear()
            print_messages(output.value for output in outputs if output.value)
    note(run.summary())


def pieces_of(source: options.Source, config: Config, path: str | None = None, grid: Grid | None = None) -> Pieces:
    """`grid` is that of a pipeline that is already there."""
    layout = replace(source.layout, zone=source.layout.zone or config.zone)
    if is_captured(path := path or source.path):
        return captured_ticks(path, config, layout)
    return tick_pieces(path, layout, grid or Grid.local(config.step_ns, config.zone))
