import pytest

from comove_services.runtime import blocks, feed, gather
from comove_services.verifier import partition


@pytest.fixture
def cramped(monkeypatch):
    """Limits so low that chunking, pausing, reading again and split bursts all happen."""
    monkeypatch.setattr(blocks, "CHUNK_BYTES", 700)
    monkeypatch.setattr(gather, "FULL_BYTES", 8000)
    monkeypatch.setattr(feed, "_FULL_BYTES", 8000)
    monkeypatch.setattr(partition, "_ALERTS_PER_YIELD", 3)
