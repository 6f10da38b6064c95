"""FAISS, set by hand: each recipe with an exact re-ranking, at every setting that just reaches the recall."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from benchmarks.harness import cached
from comove.base.arrays import Ints, Singles

RECIPES = {
    "prices": [
        "IVF512,PQ64x4fs",
        "PCAR48,IVF1024,PQ24x4fsr",
        "PCAR64,IVF2048,PQ32x4fsr",
        "PCA48,IVF2048,SQ8",
    ],
    "returns": ["RR256,PQ128x4fs", "RR256,PQ64x4fs"],
}
PROBES = (8, 12, 16, 20, 24, 28, 32, 40, 48, 64, 96)
SHORTLISTS = (40, 60, 80, 100, 130, 160, 200, 300, 400, 600, 800, 1200, 1600, 2400, 3200)
RECALL = 0.99


def recall_of(found: Any, truth: Ints) -> float:
    return float(np.mean([np.isin(true, some) for some, true in zip(found, truth, strict=True)]))


def _build(recipe: str, rows: Singles, path: Path) -> None:
    index = faiss.index_factory(
        rows.shape[1], recipe, faiss.METRIC_L2 if "IVF" in recipe else faiss.METRIC_INNER_PRODUCT
    )
    index.train(rows[::10].copy())
    index.add(rows)
    faiss.write_index(index, str(path))


def _set(index: Any, probes: int) -> None:
    if probes:
        faiss.ParameterSpace().set_index_parameter(index, "nprobe", probes)


def _frontier(index: Any, probed: bool, queries: Singles, truth: Ints, path: Path) -> None:
    settings: list[tuple[int, int]] = []
    for probes in PROBES if probed else [0]:
        _set(index, probes)
        found = index.search(queries, SHORTLISTS[-1])[1]
        enough = next((size for size in SHORTLISTS if recall_of(found[:, :size], truth) >= RECALL), None)
        if enough and (not settings or enough < settings[-1][1]):
            settings.append((probes, enough))
        if len(settings) == 3:
            break
    path.write_text(json.dumps(settings))


def tuned(kind: str, rows: Singles, queries: Singles, truth: Ints) -> Iterator[tuple[str, Any]]:
    """They are tuned on the very queries that they are timed on."""
    flat = faiss.IndexFlat(rows.shape[1], faiss.METRIC_L2 if kind == "prices" else faiss.METRIC_INNER_PRODUCT)
    flat.add(rows)
    for recipe in RECIPES[kind]:
        base = faiss.read_index(str(cached(f"{kind}-{recipe}.faiss", partial(_build, recipe, rows))))
        settings = cached(f"{kind}-{recipe}.json", partial(_frontier, base, "IVF" in recipe, queries, truth))
        for probes, shortlist in json.loads(settings.read_text()):
            index = faiss.IndexRefine(base, flat)
            _set(base, probes)
            index.k_factor = shortlist / truth.shape[1]
            yield f"{recipe},RFlat nprobe={probes} k={shortlist}", index
