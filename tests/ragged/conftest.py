import warnings

import pytest

from comove import LeftOutWarning
from comove.ragged import tiles


@pytest.fixture(autouse=True)
def small_tiles_and_no_warning(monkeypatch):
    monkeypatch.setattr(tiles, "_BAND", 7)
    warnings.simplefilter("ignore", LeftOutWarning)
