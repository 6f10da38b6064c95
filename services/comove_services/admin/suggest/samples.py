"""A bounded sample of a topic or a file, as ticks."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Array
from comove.base.errors import InputError
from comove.tables.steps import Ticks
from comove_services.admin.suggest.formats import Format, format_of, parser_of
from comove_services.config.sections import Limits
from comove_services.decoding.stream_names import NameIds
from comove_services.protocol.stage import Batch
from comove_services.runners.kafka.cluster import KafkaCluster
from comove_services.runners.kafka.fetcher import batch_of
from comove_services.runners.kafka.stored import read_to_end
from comove_services.runners.kafka.tick_topics import require_tick_topics

_MOST_TICKS, _MOST_MESSAGES, _MOST_BYTES = 2_000_000, 500_000, 128 << 20
# librdkafka takes this, less a count, for an offset so many before the end.
_TAIL = -2000


class Sample(NamedTuple):
    """The ticks are in time order. A table has no `format`."""

    names: Array
    ticks: Ticks
    format: Format | None = None


def latest_messages(cluster: KafkaCluster) -> Batch:
    [name] = cluster.config.tick_formats
    require_tick_topics(cluster, [name])
    sources = cluster.sources(name)
    if not (sizes := [len(message) for message in read_to_end(cluster, sources, False, _TAIL - 8)]):
        raise InputError(f"topic {cluster.config.topic(name)} has no message yet: start its producer first")
    count = min(_MOST_MESSAGES, int(_MOST_BYTES / (1 + np.mean(sizes))))
    found = read_to_end(cluster, sources, False, _TAIL - max(8, count // len(sources)))
    return batch_of(sources[0], list(islice(found, 2 * count)))


def sample_of_messages(batches: Iterable[Batch], registry: str | None = None) -> Sample:
    names, form, parser, parts = NameIds(Limits().name_bytes), None, None, []
    for batch in batches:
        form = form or format_of(batch, registry)
        parser = parser or parser_of(form.keys, names)
        parts.append(Ticks.of(*parser.parse(batch)[:3]))
        if sum(len(part.times) for part in parts) >= _MOST_TICKS:
            break
    if not parts:
        raise InputError("the file is empty")
    ticks = Ticks.joined(parts)
    return Sample(np.array(names.by_id, object), ticks.select(np.argsort(ticks.times, kind="stable")), form)


def sample_of_table(pieces: Iterable[tuple[Array, Ticks]]) -> Sample:
    parts: list[Ticks] = []
    for names, ticks in pieces:  # noqa: B007
        parts.append(ticks)
        if sum(len(part.times) for part in parts) >= _MOST_TICKS:
            break
    return Sample(names, Ticks.joined(parts))
