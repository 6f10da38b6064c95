"""A file as a pipeline's ticks."""

from dataclasses import replace

from comove.tables.files.read import tick_pieces
from comove.tables.steps import Grid
from comove_cli.common import options
from comove_services.admin.captured import captured_ticks, is_captured
from comove_services.admin.run import Pieces
from comove_services.config.pipeline import Config


def pieces_of(source: options.Source, config: Config, path: str | None = None, grid: Grid | None = None) -> Pieces:
    """`grid` is that of a pipeline that is already there."""
    layout = replace(source.layout, zone=source.layout.zone or config.zone)
    if is_captured(path := path or source.path):
        return captured_ticks(path, config, layout)
    return tick_pieces(path, layout, grid or Grid.local(config.step_ns, config.zone))
