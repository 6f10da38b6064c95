"""StatStream's definitions, without its shortcuts."""

import itertools

import numpy as np


def full_vectors(vectors):
    """Steps x vectors, entry by entry."""
    length = len(vectors.block)
    ages = range(vectors.window)[::-1]
    return np.array([vectors.control[age // length] * vectors.block[-1 - age % length] for age in ages], float)


def votes(sketches, group_size, radius, sign):
    """For each pair of rows, how many groups are within `radius`, under the better of the signs that count."""
    groups = sketches.astype(float).reshape(len(sketches), -1, group_size)
    signs = [sign] if sign else [1, -1]
    return {
        (a, b): max((np.linalg.norm(groups[a] - by * groups[b], axis=1) <= radius).sum() for by in signs)
        for a, b in itertools.combinations(range(len(groups)), 2)
    }
