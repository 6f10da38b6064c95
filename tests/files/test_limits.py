import gzip
import json
import tracemalloc

import pytest

from comove import InputError


@pytest.mark.parametrize(
    ("start", "filler", "message"),
    [
        (b"", b"1", "characters long"),
        (b"a,b\n" + b"1,2\n" * 200, b"1,", "characters long"),
        (b"", b"\n", "empty"),
        (b"a,b\n1,2\n", b"\n", "blank lines"),
        (b"a\n1\n2\n", b" \r\n", "blank lines"),
    ],
    ids=["one line", "a late line", "blank", "blank below a table", "blank below one series"],
)
def test_a_small_gzip_of_a_gigabyte_is_refused_in_bounded_memory(read, start, filler, message):
    content = gzip.compress(start) + gzip.compress(filler * (2**20 // len(filler))) * 1024
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            read(content)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("content", [[{"a": 1.5, "b": "x"}] * 15_000, {"a": [1.5] * 60_000}, [1.5] * 60_000])
def test_json_is_not_taken_for_a_wide_table(read, content):
    with pytest.raises(InputError, match="JSON"):
        read(json.dumps(content))
