"""Single linkage at a threshold. Connected components are faster than `scipy.cluster.hierarchy`."""

from common import correlated
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def clusters_of(frame):
    a, b, r = correlated(frame)
    return connected_components(coo_array((r, (a, b)), shape=(frame.shape[1],) * 2), directed=False)[1]
