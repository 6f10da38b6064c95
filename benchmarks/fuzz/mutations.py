"""Damaging bytes, for the fuzzers of messages."""

import argparse
import itertools
import random
import re
import time

ODD = [
    *b"null true [] {} [[]] 0 -1 1e999 -0.0 1e-400 NaN 1.5 4294967296 9223372036854775807 -9223372036854775808".split(),
    *b'18446744073709551616 8999999999999 -8999999999999 "" "nan" "inf" "12" "\\ud800" "\\u0000" "\xff" "|O"'.split(),
    *b'"9999-12-31T23:59:59-23:59" "0001-01-01T00:00:00+23:59" "2024-02-30T00:00:00Z" {"a":{}} [null,1,"a"]'.split(),
    b"9" * 5000,
    b'"%s"' % (b"x" * 70_000),
    b"[" * 3000 + b"]" * 3000,
]
_SCALAR = re.compile(rb'"[^"]*"|-?\d[\d.e+-]*|\{[^{}]*\}|\[[^\[\]]*\]')


def mutated(chance, data, keep=0):
    """With a few changes after the first `keep` bytes. Half of them leave JSON well formed."""
    head, data = data[:keep], data[keep:]
    for _ in range(chance.choice((1, 1, 1, 2, 5))):
        start = chance.randrange(len(data) + 1)
        if chance.random() < 0.5 and (found := _SCALAR.search(data, start)):
            data = data[: found.start()] + chance.choice(ODD) + data[found.end() :]
            continue
        end = chance.choice((start, start + 1, start + 1, start + 8, len(data)))
        new = chance.choice((b"", chance.randbytes(1), chance.randbytes(8), b"\xff" * 9, data[start:end] * 2))
        data = data[:start] + new + data[end:]
    return head + data


def fuzz(description, attempt):
    """Call `attempt` with one seeded generator after another. Each kind of failure is shown once."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seconds", type=float, default=180)
    parser.add_argument("--seed", type=int, default=0)
    options, failures = parser.parse_args(), set()
    deadline = time.monotonic() + options.seconds
    for seed in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count(options.seed)):
        try:
            attempt(random.Random(seed))
        except Exception as error:
            if (kind := (type(error), re.sub(r"\d+", "", str(error))[:30])) not in failures:
                failures.add(kind)
                print(f"seed {seed}: {error!r:.600}")
    print(f"{seed + 1 - options.seed:,} attempts, {len(failures)} kinds of failure")
    raise SystemExit(bool(failures))
