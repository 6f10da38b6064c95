import numpy as np
import pytest

from comove import build_index


@pytest.fixture(scope="session")
def walks():
    return np.random.default_rng(0).standard_normal((48, 20_100)).cumsum(axis=0)


@pytest.fixture(scope="session")
def quantised(walks, tmp_path_factory):
    """The path of an index of the first 20,000 walks."""
    path = tmp_path_factory.mktemp("index") / "walks.index"
    build_index(walks[:, :20_000], path)
    return path
