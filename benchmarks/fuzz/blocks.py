"""Any block must come back as it was sent, among other senders' chunks. A damaged one is at worst a clear error."""

from contextlib import suppress

import numpy as np

from benchmarks.fuzz.mutations import fuzz, mutated
from comove import InputError
from comove_services.protocol import blocks
from comove_services.protocol.headers import Checkpoint, ColumnsHeader, StepsHeader, StoredConfig

HEADERS = [
    StepsHeader(3, ["a", None, "é"], {1: "b"}),
    ColumnsHeader("ticks", 0, 10, 4, 0, ["a"]),
    Checkpoint([("steps", 0, 7)], 5, state={"progress": {"open_from": 1, "live_from": 0}}),
    StoredConfig({"step": "1s"}, {"discord 'd'": None}),
]
FRAME = 16


def any_array(chance):
    kind = np.dtype(chance.choice(["?", "u1", ">i4", "i8", "u8", "f4", ">f8"]))
    shape = [chance.choice((0, 1, 2, 9)) for _ in range(chance.randint(1, 3))]
    array = np.random.default_rng(chance.randrange(1000)).integers(0, 100, shape).astype(kind)
    return chance.choice((array, array.T, array[::-1]))


def attempt(chance):
    blocks.CHUNK_BYTES, header = chance.choice((7, 64, 900_000)), chance.choice(HEADERS)
    names = [chance.sample(["times", "opens", "seen", "values"], chance.randrange(5)) for _ in range(3)]
    sent = [blocks.Block(header, {name: any_array(chance) for name in each}, at) for at, each in enumerate(names)]
    waiting, assembler, received = list(map(blocks.to_chunks, sent)), blocks.Assembler(type(header)), []
    while waiting := [chunks for chunks in waiting if chunks]:
        received += filter(None, [assembler.add(chance.choice(waiting).pop(0), 0)])
    for before, after in zip(sent, sorted(received, key=lambda block: block.sender), strict=True):
        assert before.header == after.header and before.arrays.keys() == after.arrays.keys()
        assert all(np.array_equal(array, after.arrays[name]) for name, array in before.arrays.items())

    blocks.CHUNK_BYTES = 900_000
    [chunk] = blocks.to_chunks(sent[0])
    end = FRAME + 4 + int.from_bytes(chunk[FRAME : FRAME + 4], "little")
    text, frame = mutated(chance, chunk[FRAME + 4 : end]), chunk[:3] + chance.choice((b"\1", b"\2")) + chunk[4:FRAME]
    for damaged in (mutated(chance, chunk), frame + len(text).to_bytes(4, "little") + text + chunk[end:]):
        with suppress(InputError):
            block = assembler.add(damaged, 0)
            assert not block or all(array.dtype.kind in "biuf" for array in block.arrays.values()), "odd array"


if __name__ == "__main__":
    fuzz(__doc__, attempt)
