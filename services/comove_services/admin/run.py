"""A run of the whole pipeline in this process."""

from collections.abc import Collection, Iterable, Iterator

import msgspec

from comove.base.arrays import Array
from comove.tables.steps import Ticks
from comove_services.admin.explain import explain
from comove_services.config.pipeline import Config
from comove_services.protocol.messages import DIGEST, INCIDENTS
from comove_services.protocol.stage import Output
from comove_services.runners.local import LocalPipeline
from comove_services.stages import catalog

Pieces = Iterable[tuple[Array, Ticks]]


class _Stamped(msgspec.Struct):
    ts: int = 0


class Run:
    """It starts only the services that `topics` need."""

    def __init__(self, config: Config, topics: Collection[str]) -> None:
        digested = not {DIGEST, INCIDENTS}.isdisjoint(topics)
        services = [each for each in catalog.services_for(config) if digested or each is not catalog.DIGEST]
        self._pipeline, self._topics = LocalPipeline(config, services), topics

    def outputs(self, pieces: Pieces, history: Pieces = ()) -> Iterator[list[Output]]:
        """Batches in time order, in which an incident comes before the alerts of its step."""
        pipeline, stamp = self._pipeline, msgspec.json.Decoder(_Stamped).decode

        def batches() -> Iterator[list[Output]]:
            for take, source in ((pipeline.backfill, history), (pipeline.run, pieces)):
                for names, ticks in source:
                    yield from take(names, ticks)
            yield from pipeline.finish()

        for outputs in batches():
            if wanted := [output for output in outputs if output.topic in self._topics and output.value]:
                yield sorted(wanted, key=lambda output: (stamp(output.value or b"").ts, output.topic != INCIDENTS))

    def summary(self) -> str:
        return "\n".join(explain(self._pipeline.config, self._pipeline.checkpoints()))
