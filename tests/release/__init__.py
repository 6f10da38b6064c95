"""What the release (commit 21a95d2) stored and documented must keep working. `recording` made the fixtures."""

import json
import lzma
from pathlib import Path

FIXTURES = Path(__file__).with_name("fixtures")


def recorded(name):
    content = (FIXTURES / name).read_bytes()
    return json.loads(lzma.decompress(content) if name.endswith(".xz") else content)
