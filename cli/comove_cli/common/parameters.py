"""Options that set the parameters of the sign grid and of StatStream."""

import functools
from typing import Any

import click

from comove.pairs.filters.parameters import GridParameters, StatStreamParameters
from comove_cli.common.options import Command

_GRID = {
    "cell_bits": click.option("--cell-bits", type=int, help="sketch: bits that name a cell. From `comove tune`."),
    "grids": click.option("--grids", type=int, help="sketch: how many grids."),
    "differing_bits": click.option("--differing-bits", type=int, help="sketch: most bits in which a pair differs."),
}
_VOTING = {
    "sketch_size": click.option("--sketch-size", type=int, help="statstream: random vectors.  [default: 120]"),
    "group_size": click.option("--group-size", type=int, help="statstream: coordinates in a grid.  [default: 3]"),
    "distance_factor": click.option(
        "--distance-factor", type=float, help="statstream: a vote's reach, in threshold distances.  [default: 1.6]"
    ),
    "vote_share": click.option(
        "--vote-share", type=float, help="statstream: share of grids that must agree.  [default: from --recall]"
    ),
}
_VECTORS = {
    "vectors": click.option(
        "--vectors", type=click.Choice(["signs", "sparse"]), help="statstream: random entries.  [default: signs]"
    ),
    "variant": click.option(
        "--variant",
        type=click.Choice(["auto", "basic-window", "pointwise"]),
        help="statstream: how sketches are updated.  [default: auto]",
    ),
    "basic_window": click.option("--basic-window", type=int, help="statstream: steps in the random block."),
}


def _parameter_options(options: dict[str, Any], command: Command) -> Command:
    @functools.wraps(command)
    def with_parameters(*arguments: Any, **given: Any) -> None:
        chosen = {name: value for name in options if (value := given.pop(name)) is not None}
        if grid := {name: chosen.pop(name) for name in _GRID if name in chosen}:
            if len(grid) < len(_GRID):
                raise click.UsageError("--cell-bits, --grids and --differing-bits go together")
            given["grid"] = GridParameters(**grid)
        if chosen:
            given["statstream"] = StatStreamParameters(**chosen)
        command(*arguments, **given)

    decorated: Command = with_parameters
    for option in reversed(options.values()):
        decorated = option(decorated)
    return decorated


# Each passes `grid` and `statstream` to the command, if any of their options was given.
filter_parameters = functools.partial(_parameter_options, _GRID | _VOTING | _VECTORS)
vector_parameters = functools.partial(_parameter_options, _VECTORS)
