import pytest

from comove_services.protocol import blocks
from comove_services.stages import decoder
from comove_services.stages.digest import tallies
from comove_services.stages.inputs import barrier, steps
from comove_services.stages.verifier import partition


@pytest.fixture
def cramped(monkeypatch):
    """Limits so low that chunking, pausing, reading again and split bursts all happen."""
    monkeypatch.setattr(blocks, "CHUNK_BYTES", 700)
    monkeypatch.setattr(decoder, "_LEAST_TICKS", 20_000)
    monkeypatch.setattr(decoder, "_MOST_AHEAD", 300)
    monkeypatch.setattr(barrier, "FULL_BYTES", 8000)
    monkeypatch.setattr(steps, "_FULL_BYTES", 8000)
    monkeypatch.setattr(tallies, "FULL_BYTES", 8000)
    monkeypatch.setattr(partition, "ALERTS_PER_YIELD", 3)
