import io
import os
import pickle
import struct
import subprocess
import sys

import faiss
import numpy as np
import pytest

from comove import InputError, SearchIndex, build_index, extend_index

ROWS_END = 64 + 20_000 * 48 * 4


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def refusal(folder, content):
    (folder / "bad.index").write_bytes(content)
    with pytest.raises(InputError) as error:
        SearchIndex(folder / "bad.index")
    return str(error.value)


def with_arrays(path, **changes):
    content = path.read_bytes()
    file = io.BytesIO(content[:ROWS_END])
    file.seek(0, 2)
    np.savez(file, **(dict(np.lib.npyio.NpzFile(io.BytesIO(content))) | changes))
    return content[:24] + struct.pack("<Q", file.tell()) + file.getvalue()[32:]


@pytest.mark.parametrize("size", [16, 30, 64, 5000, ROWS_END + 100, -1])
def test_a_truncated_file_says_so(quantised, tmp_path, size):
    assert "cut short" in refusal(tmp_path, quantised.read_bytes()[:size])


def test_a_foreign_file_or_another_version_says_so(quantised, tmp_path):
    for content in (b"", b"a,b\n1,2\n", faiss.serialize_index(faiss.IndexFlatIP(4)).tobytes()):
        assert "not a comove index" in refusal(tmp_path, content)
    content = quantised.read_bytes()
    assert "format 99" in refusal(tmp_path, content[:16] + bytes([99]) + content[17:])


def test_damage_is_found_before_faiss_sees_it(quantised, tmp_path):
    content = bytearray(quantised.read_bytes())
    content[-5000] ^= 1
    assert "damaged" in refusal(tmp_path, content)
    for change in (
        {"cells": np.full(20_000, 10**6, np.int32)},
        {"codes": np.zeros((20_000, 1), np.uint8)},
        {"codewords": np.zeros(3, np.float32)},
        {"names": np.arange(10**5)},
        {"probes_needed": np.array([-1])},
        {"transform": "other"},
    ):
        assert "damaged" in refusal(tmp_path, with_arrays(quantised, **change))
    (tmp_path / "same.index").write_bytes(with_arrays(quantised))
    assert len(SearchIndex(tmp_path / "same.index")) == 20_000


@pytest.mark.parametrize("recall", [0.99, 1])
def test_a_damaged_series_is_never_reported(quantised, walks, tmp_path, recall):
    content = bytearray(quantised.read_bytes())
    content[64 + 2] ^= 16
    (tmp_path / "bad.index").write_bytes(content)
    for question in ({"like": 0}, {"query": walks[:, 0]}):
        with pytest.raises(InputError, match="damaged"):
            SearchIndex(tmp_path / "bad.index").search(**question, recall=recall)
    assert "damaged" in refusal(tmp_path, content[:64] + bytes(4) + content[64:])


def test_loading_runs_no_code(quantised, tmp_path):
    payload = MakesAFolder(tmp_path / "ran")
    assert "not a comove index" in refusal(tmp_path, pickle.dumps(payload))
    assert "damaged" in refusal(tmp_path, with_arrays(quantised, names=np.array([payload])))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("save", [build_index, extend_index])
def test_an_interrupted_save_leaves_the_old_index_whole(walks, tmp_path, save):
    def interrupted():
        yield walks[:, 5:500]
        raise KeyboardInterrupt

    build_index(walks[:, :5], tmp_path / "a.index")
    before = (tmp_path / "a.index").read_bytes()
    with pytest.raises(KeyboardInterrupt):
        save(interrupted(), tmp_path / "a.index")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_so_does_a_process_that_dies(walks, tmp_path):
    build_index(walks[:, :5], tmp_path / "a.index")
    script = (
        "import comove, os, sys; os.fsync = lambda _: os._exit(9); comove.build_index([[1], [3], [2]], sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "a.index"]).returncode == 9
    assert len(SearchIndex(tmp_path / "a.index")) == 5


def test_a_file_that_is_not_an_index_is_never_replaced(walks, tmp_path):
    (tmp_path / "prices.csv").write_text("a,b\n")
    with pytest.raises(InputError, match="exists and is not"):
        build_index(walks[:, :5], tmp_path / "prices.csv")
    assert (tmp_path / "prices.csv").read_text() == "a,b\n"
