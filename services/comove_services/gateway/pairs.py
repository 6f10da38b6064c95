"""The dashboard's questions about the open pairs. Each takes a few passes over them, and none sorts them all."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from comove.base.arrays import Array, Flags, Ints
from comove.clusters.components import singletons
from comove.kernels.forest import join_all
from comove.windows.keys import from_keys, to_keys
from comove_services.gateway.words import holds_all, words_in
from comove_services.protocol.open_pairs import BILLION, OpenPairs, PairColumns

_CLUSTERS_DRAWN, _MEMBERS_DRAWN, _STREAMS_DRAWN = 40, 40, 480


def _ranks(pairs: OpenPairs) -> Ints:
    """Each stream's place in the order of names. Ties go by it, since ids differ from one gateway to the next."""
    names = pairs.streams.names
    return np.argsort(np.array(sorted(range(len(names)), key=names.__getitem__), np.int64))


def _where(pairs: OpenPairs, wanted: Callable[[Ints, Ints], Flags]) -> Iterator[PairColumns]:
    for bucket in pairs.buckets():
        flags = wanted(*from_keys(bucket.keys))
        yield bucket if flags.all() else bucket.select(np.flatnonzero(flags))


def search(pairs: OpenPairs, text: str, offset: int, limit: int, *streams: str) -> dict[str, Any]:
    """A page of the pairs that have all of `streams` and hold every word of `text`, strongest first, then by name."""
    words, names, ranks = words_in(text), pairs.streams.names, _ranks(pairs)
    # A bit for each word or name that a stream lacks. A pair matches unless both of its streams lack the same one.
    lacks = np.zeros(len(ranks), np.uint16)
    labels = [" ".join(name) for name in names] if words else []
    for bit, word in enumerate(words):
        lacks |= np.logical_not(list(map(holds_all((word,)), labels))).astype(np.uint16) << bit
    for bit, stream in enumerate(streams, len(words)):
        lacks |= np.array([name != stream for _, name in names], np.uint16) << bit

    def priorities(some: PairColumns) -> Ints:
        """Lowest first. Pairs tie only if they share stream a, so ties are few."""
        return to_keys(BILLION - np.abs(some.correlations), ranks[from_keys(some.keys)[0]])

    def matches(some: PairColumns) -> Flags:
        a, b = from_keys(some.keys)
        return np.asarray(lacks[a] & lacks[b] == 0)

    found, total = np.empty(len(pairs), np.int64), 0
    for bucket in pairs.buckets():
        some = priorities(bucket)[matches(bucket)] if words or streams else priorities(bucket)
        found[total : total + len(some)] = some
        total += len(some)
    if (count := min(limit, total - offset)) <= 0:
        return {"total": total, "pairs": []}
    found[:total].partition(offset + count - 1)
    last = found[offset + count - 1]
    found[: offset + count].partition(offset)
    first = found[offset]
    skipped = np.count_nonzero(found[:offset] == first)
    parts = []
    for bucket in pairs.buckets():
        some = priorities(bucket)
        parts.append(bucket.select(np.flatnonzero((some >= first) & (some <= last))))
    page = PairColumns.joined(part.select(matches(part)) for part in parts)
    order = np.lexsort((ranks[from_keys(page.keys)[1]], priorities(page)))
    return {"total": total, "pairs": pairs.as_messages(page.select(order[skipped : skipped + count]))}


def clusters_of(pairs: OpenPairs, stream: str) -> list[dict[str, Any]]:
    """For each monitor in which a stream has an open pair, all that are linked to it."""
    names, roots = pairs.streams.names, singletons(len(pairs.streams.names))
    for bucket in pairs.buckets():
        join_all(roots, *from_keys(bucket.keys))
    own = sorted((monitor, number) for (monitor, name), number in pairs.streams.items() if name == stream)
    found = ((monitor, np.flatnonzero(roots == roots[number]).tolist()) for monitor, number in own)
    return [
        {"monitor": monitor, "streams": sorted(names[member][1] for member in members)}
        for monitor, members in found
        if len(members) > 1
    ]


def network(pairs: OpenPairs, monitor: str) -> dict[str, Any]:
    """The largest clusters of a monitor's open pairs, each cut down to as many members as can be drawn."""
    names, ranks = pairs.streams.names, _ranks(pairs)
    roots, degrees, strengths = singletons(len(names)), np.zeros(len(names), np.int64), np.zeros(len(names), np.int32)
    for bucket in pairs.buckets():
        a, b = from_keys(bucket.keys)
        join_all(roots, a, b)
        np.add.at(degrees, a, 1)
        np.add.at(degrees, b, 1)
        np.maximum.at(strengths, a, np.abs(bucket.correlations))
    sizes = np.bincount(roots)
    np.maximum.at(strengths, roots, strengths.copy())

    # A cluster's hub is its member with the most pairs.
    members = np.flatnonzero(np.array([owner == monitor for owner, _ in names], np.bool_) & (degrees > 0))
    members = members[np.lexsort((ranks[members], -degrees[members]))]
    clusters, firsts = np.unique(roots[members], return_index=True)
    hubs = members[firsts]
    hubs = hubs[np.lexsort((ranks[hubs], -strengths[clusters], -sizes[clusters]))[:_CLUSTERS_DRAWN]]
    most = min(_MEMBERS_DRAWN, _STREAMS_DRAWN // max(1, len(hubs)))

    # Either a hub's own partners fill the drawing, or its cluster has so few pairs that all can be copied.
    explored = np.isin(roots, roots[hubs[degrees[hubs] < most]])
    explored[hubs] = True
    nearby = PairColumns.joined(_where(pairs, lambda a, b: explored[a] | explored[b]))
    owners = roots[from_keys(nearby.keys)[0]]
    drawn = [_around(hub, nearby.select(np.flatnonzero(owners == roots[hub])), ranks, most) for hub in hubs.tolist()]
    edges = _edges(pairs, drawn)
    return {
        "total": len(clusters),
        "clusters": [
            {"size": int(sizes[roots[each[0]]]), "streams": [names[member][1] for member in each], "edges": links}
            for each, links in zip(drawn, edges, strict=True)
        ],
    }


def _around(hub: int, cluster: PairColumns, ranks: Ints, most: int) -> list[int]:
    """Breadth first from the hub, and strongest first, so that every member has a pair with an earlier one."""
    (a, b), members = from_keys(cluster.keys), [hub]
    for member in members:
        if len(members) >= most:
            break
        rows = np.flatnonzero((a == member) | (b == member))
        partners = a[rows] + b[rows] - member
        partners = partners[np.lexsort((ranks[partners], -np.abs(cluster.correlations[rows])))]
        members += [partner for partner in partners[:most].tolist() if partner not in members]
    return members[:most]


def _edges(pairs: OpenPairs, drawn: list[list[int]]) -> list[list[tuple[int, int, float]]]:
    """For each cluster, the pairs among its drawn members: the later one's place, the earlier one's, and r."""
    places = {member: (cluster, place) for cluster, each in enumerate(drawn) for place, member in enumerate(each)}
    is_drawn: Array = np.isin(np.arange(len(pairs.streams.names)), list(places))
    found = PairColumns.joined(_where(pairs, lambda a, b: is_drawn[a] & is_drawn[b]))
    edges: list[list[tuple[int, int, float]]] = [[] for _ in drawn]
    for a, b, r in zip(*(column.tolist() for column in (*from_keys(found.keys), found.correlations)), strict=True):
        (cluster, one), (_, other) = places[a], places[b]
        edges[cluster].append((max(one, other), min(one, other), r / BILLION))
    return [sorted(each) for each in edges]
