"""Orthogonal pursuit against scikit-learn: `COMOVE_DATA=... python -m benchmarks.pursuit`."""

from functools import partial
from typing import Any

import numpy as np
import sklearn
from sklearn.linear_model import orthogonal_mp

from benchmarks.harness import timed
from benchmarks.search_data import stock_windows
from comove import Dictionary, pursue
from comove.base.arrays import Floats

SERIES, TARGETS, ATOMS = 50_000, 8, 20


def standardised(values: Floats) -> Floats:
    """In Fortran order, which scikit-learn then need not copy."""
    units = np.subtract(values, values.mean(axis=0), order="F")
    units /= np.sqrt(np.einsum("ij,ij->j", units, units))
    return units


def scikit_learn(units: Floats, target: Floats, **options: Any) -> Any:
    with sklearn.config_context(assume_finite=True):
        return orthogonal_mp(units, target, n_nonzero_coefs=ATOMS, copy_X=False, **options)


def compare(kind: str) -> None:
    rows, targets = (each.astype(float) for each in stock_windows(SERIES, TARGETS, kind == "returns"))
    values = np.ascontiguousarray(rows.T)
    units, dictionary = standardised(values), Dictionary(values)
    same, excess = {False: 0, True: 0}, 0.0
    for target in targets:
        path = scikit_learn(units.copy("F"), target, return_path=True)
        picks = np.argsort(-np.count_nonzero(path, axis=1), kind="stable")[:ATOMS]
        for exact in (True, False):
            found = dictionary.pursue(target=target, atoms=ATOMS, exact=exact)
            same[exact] += found.series.tolist() == picks.tolist()
        excess = max(excess, float(np.linalg.norm(found.residual) / np.linalg.norm(target - units @ path[:, -1]) - 1))
    print(
        f"{kind}: {SERIES:,} atoms of {len(values)} steps, {ATOMS} picks. Same picks, in order, of {TARGETS} targets:"
    )
    print(f"exact {same[True]}, default {same[False]}. The default's residual is at most {excess:.1e} longer.")
    singles = units.astype(np.float32)
    for name, run in {
        "raw values: scikit-learn": lambda target: scikit_learn(standardised(values), target),
        "raw values: comove": lambda target: pursue(values, target=target, atoms=ATOMS),
        "prepared: scikit-learn": partial(scikit_learn, units),
        "prepared: scikit-learn, float32": lambda target: scikit_learn(singles, target.astype(np.float32)),
        "prepared: comove": lambda target: dictionary.pursue(target=target, atoms=ATOMS),
        "prepared: comove, exact": lambda target: dictionary.pursue(target=target, atoms=ATOMS, exact=True),
    }.items():
        print(f"  {name:32} {1e3 * np.median([timed(partial(run, target))[0] for target in targets[:5]]):6.1f} ms")


if __name__ == "__main__":
    compare("prices")
    compare("returns")
