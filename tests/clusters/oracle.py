"""SciPy's single linkage on the oracle's correlations."""

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from tests import oracles


def dendrogram(window, sign="both", remove=None, matrix=None):
    """The columns that take part, and SciPy's linkage of them on 1 - strength."""
    matrix = oracles.correlations(window, remove) if matrix is None else matrix
    columns = np.flatnonzero(~np.isnan(matrix.diagonal()))
    distances = np.nan_to_num(1 - oracles.strength(matrix[np.ix_(columns, columns)], sign), nan=3).clip(0)
    return columns, hierarchy.linkage(squareform(distances, checks=False), "single") if len(columns) > 1 else None


def clusters(window, threshold=None, count=None, sign="both", remove=None, matrix=None):
    """A set of clusters, each a frozen set of columns."""
    columns, linkage = dendrogram(window, sign, remove, matrix)
    labels = np.full(window.shape[1], -1)
    cut = (count, "maxclust") if count else (1 - threshold, "distance")
    labels[columns] = 0 if linkage is None else hierarchy.fcluster(linkage, *cut)
    return as_sets(labels)


def as_sets(labels):
    return {frozenset(np.flatnonzero(labels == label).tolist()) for label in set(labels.tolist()) - {-1}}


def entropy(clusters):
    sizes = np.array([len(cluster) for cluster in clusters])
    shares = sizes / sizes.sum()
    return -(shares * np.log2(shares)).sum() if clusters else np.nan
