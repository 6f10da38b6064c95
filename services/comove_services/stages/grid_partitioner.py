"""cells -> candidates. Compares the signatures that share one of its cells, and keeps nothing between windows."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Ints
from comove.kernels.pairs.sign_grid import Share
from comove.pairs.filters.settings import Method
from comove.pairs.filters.sign_grid import Matches, SignGrid
from comove.windows.keys import from_keys, to_keys
from comove_services.config.pipeline import Config
from comove_services.protocol.blocks import Block
from comove_services.protocol.headers import CandidatesHeader, CellsHeader, Checkpoint, Report
from comove_services.protocol.messages import CANDIDATES, CELLS
from comove_services.protocol.partitioning import tiles, verifiers
from comove_services.protocol.stage import Assignment, Output, Source, Stage, block_outputs
from comove_services.stages.inputs.barrier import Barrier
from comove_services.stages.inputs.windows import Evaluation

_MOST_AT_ONCE = 256


class _Arranged(NamedTuple):
    """One window's signatures, ready to be searched, with the shard and slot of each."""

    evaluation: Evaluation
    shards: Ints
    slots: Ints
    match: Callable[[Share], Matches]


class GridPartitionerStage(Stage):
    def __init__(self, config: Config, assignment: Assignment) -> None:
        shards = config.kafka.shards
        self._partitions = config.kafka.partitions
        self._owners = verifiers(config)
        self._grids = {monitor.name: SignGrid(monitor.settings) for monitor in config.correlation}
        self._tile_of = np.zeros((shards, shards), np.int32)
        self._tile_of[tuple(zip(*tiles(shards), strict=True))] = np.arange(len(tiles(shards)))
        self._barriers = {p: Barrier(assignment, Source(CELLS, p), CellsHeader, shards) for p in assignment.partitions}
        self._totals = {partition: assignment.checkpoint(partition).totals() for partition in self._barriers}
        self._arranged: _Arranged | None = None
        self.readers = list(self._barriers.values())

    def work(self) -> Iterator[list[Output]]:
        while ready := [partition for partition, barrier in self._barriers.items() if barrier.ready]:
            for partition in ready:
                if self._wants_a_sketch(partition):
                    outputs = self._search(partition)
                    self._barriers[partition].finish()
                    yield outputs
                else:
                    yield self._pass_on(partition)

    def _wants_a_sketch(self, partition: int) -> bool:
        """One shard's wish is enough: the others sent signatures so that it would not cost them a full product."""
        return any(block.header.method == "sketch" for block in self._barriers[partition].parts())

    def _pass_on(self, partition: int) -> list[Output]:
        """In one message, the windows that are ready and are left to the verifier."""
        barrier, windows = self._barriers[partition], list[tuple[int, str]]()
        methods: list[Method] = ["exact"] * len(barrier.parts())
        while barrier.ready and len(windows) < _MOST_AT_ONCE and not self._wants_a_sketch(partition):
            windows.append(barrier.evaluation)
            barrier.finish()
        header = CandidatesHeader(windows[0][1], windows[0][0], "", methods, windows[1:])
        return block_outputs(CANDIDATES, self._owners, Block(header, {}, partition))

    def _search(self, partition: int) -> list[Output]:
        barrier = self._barriers[partition]
        step, monitor = barrier.evaluation
        if monitor not in self._grids:
            return []  # The sketchers already have a newer config.
        methods = ["sketch" if block.arrays else block.header.method for block in barrier.parts()]
        signed = [block for block in barrier.parts() if block.arrays]
        (plan, keys, tile), outputs = self._match(barrier.evaluation, signed, partition), []
        for owner in self._owners:
            owned = tile % self._partitions == owner
            arrays = {"tiles": tile[owned], "keys": keys[owned]} if owned.any() else {}
            block = Block(CandidatesHeader(monitor, step, plan, methods), arrays, partition)
            outputs += block_outputs(CANDIDATES, [owner], block)
        return outputs

    def _match(
        self, evaluation: Evaluation, blocks: list[Block[CellsHeader]], partition: int
    ) -> tuple[str, Ints, Ints]:
        """The grid's name, and the candidates' keys with their tiles."""
        # Every partition was sent the same signatures.
        if self._arranged is None or self._arranged.evaluation != evaluation:
            self._arranged = self._arrange(evaluation, blocks)
        _, shards, slots, match = self._arranged
        matches = match(Share(partition, self._partitions))
        self._totals[partition]["meetings_total"] += matches.meetings
        a, b = from_keys(matches.proposal.keys)
        a, b = np.where(shards[a] > shards[b], (b, a), (a, b))
        tile = self._tile_of[shards[a], shards[b]]
        order = np.argsort(tile, kind="stable")
        plan = f"{matches.shape.grids} grids of {matches.shape.bits} bits"
        return plan, to_keys(slots[a], slots[b])[order], tile[order]

    def _arrange(self, evaluation: Evaluation, blocks: list[Block[CellsHeader]]) -> _Arranged:
        counts = [len(block.arrays["slots"]) for block in blocks]
        lagged = np.concatenate([np.arange(len(block.arrays["slots"])) >= block.header.current for block in blocks])
        current_first = np.argsort(lagged, kind="stable")
        shards = np.repeat([block.sender for block in blocks], counts)[current_first]
        slots, signatures = (
            np.concatenate([block.arrays[name] for block in blocks])[current_first] for name in ("slots", "signatures")
        )
        match = self._grids[evaluation.monitor].matcher(signatures, int(np.count_nonzero(~lagged)))
        return _Arranged(evaluation, shards, slots, match)

    def checkpoints(self) -> dict[int, Block[Checkpoint]]:
        return {
            partition: Block(
                Checkpoint([barrier.restart_point()], *barrier.done, [Report("", dict(self._totals[partition]))])
            )
            for partition, barrier in self._barriers.items()
        }
