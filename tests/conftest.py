import os
from pathlib import Path

import pytest

from comove import threads


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which the repository may not hold."""
    folder = os.environ.get("COMOVE_DATA")
    if not folder:
        pytest.skip("COMOVE_DATA does not name the folder of real data")
    return Path(folder)


@pytest.fixture(autouse=True)
def restore_thread_count():
    count = threads.thread_count()
    yield
    threads.set_threads(count)
