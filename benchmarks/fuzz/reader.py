"""Files saved in random ways, and then damaged: `python -m benchmarks.fuzz.reader [--seconds N] [--seed N]`.

A whole file must give its table, or an `InputError`. A damaged one may also give a table, but if its format has
checksums that must be the same, and if it is text with one fault, it may differ only near that. No case may take long,
or much memory. Each is made from its seed alone, so `--seed N --seconds 0 --keep FOLDER` gives its files.
"""

import argparse
import gzip
import io
import re
import resource
import sys
import time
import traceback
import zipfile
from collections import Counter
from multiprocessing import get_context
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl

from comove import InputError, SearchIndex, build_index
from comove.tables.files import text
from comove.tables.files.read import read_table
from comove.tables.sheets import spill
from comove.tables.sheets.layout import Layout

MOST_SECONDS, MOST_BYTES = 20, 1 << 30
# The reader's own, and some so small that these files take many pieces.
SIZES = (text.PIECE_CHARACTERS, text.SAMPLE_CHARACTERS, spill.HELD_BYTES, spill.PIECE_VALUES), (9000, 3000, 5000, 2000)
NAMES = ["aa", "BRK.B", "x y", "Größe", "q,r", 'say "z"', "web-01", "温度", "a;b", "p|q"]
TIMES = ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d %b %Y %H:%M"]
JUNK = [*'",;\t|\n\r\0 -.:e%(#\x1e\x1f\ufeff', "\n\n", '""', "1e999", "9" * 30, "NaN", "inf", "total", "0000-00-00"]
WORDS = ["a", "b", "12 kg", "5%", "1,234", "$3", "9999-12-31", "0001-01-01 00:00", "25:61", "Q1", "Jan", "٣", "²"]
HEADINGS = re.split(",", ",time,date,ts,year,month,day,hour,quarter,week,symbol,value,close,id,2020,2021,2022,^a.*$,*")
TYPES = [pl.Int64, pl.UInt64, pl.Int8, pl.Float32, pl.Decimal(38, 2), pl.String, pl.Date, pl.Datetime("ms"), pl.Time]
TYPES += [pl.Duration("us"), pl.Binary]
# None stands for the name of a column.
OPTIONS = dict.fromkeys(["time", "stream", "value"]) | {
    "series_in": ["rows", "columns"],
    "step": ["1ns", "1s", "1d", "1w"],
    "aggregate": ["sum", "mean"],
    "zone": ["Europe/Berlin", "UTC"],
    "hours": ["09:00-17:00"],
    "start": ["2024-10-27", "5", "0001"],
    "time_format": ["%Y", "%d/%m/%Y %z", "%", "%s"],
    "time_unit": ["s", "ns", "excel"],
    "separator": [";", " ", "\n", "1"],
    "decimal_comma": [True, False],
    "skip_rows": [0, 1, 50],
    "header": [True, False],
    "encoding": ["utf-16", "cp1252", "hex", "idna"],
    "missing": [("none",), ("0",), ("a",), ("nan",)],
}


def made_up(random: Random) -> pd.DataFrame:
    steps, series = random.choice([5, 12, 40, 300]), random.choice([1, 2, 3, 6, 70])
    numbers = np.random.default_rng(random.getrandbits(32))
    values = random.choice([1, 50, 5000]) * (random.choice([0, 9]) + numbers.standard_normal((steps, series)))
    values[1:, 1:][numbers.random((steps - 1, series - 1)) < random.choice([0, 0.1])] = np.nan
    times = pd.date_range("2024-01-13", periods=steps, freq=random.choice(["D", "h", "7min"]), name="time")
    names = [*random.sample(NAMES, len(NAMES)), *(f"s{number}" for number in range(series))][:series]
    return pd.DataFrame(values.round(random.choice([2, 4, 12])), times, names)


def saved(random: Random, frame: pd.DataFrame, form: str) -> bytes:
    frame, sink = frame[:: random.choice([1, 1, -1])], io.BytesIO()
    if form == "parquet":
        frame.to_parquet(sink, compression=random.choice([None, "snappy", "zstd"]), row_group_size=100)
    elif form == "xlsx":
        frame.to_excel(sink, engine="xlsxwriter", startrow=random.choice([0, 2]))
    else:
        separator, ending = random.choice(",,;\t|"), random.choice(["\n", "\r\n"])
        mark = random.choice(".," if separator == ";" else ".")
        spelling = {"na_rep": random.choice(["", "NA"]), "date_format": random.choice(TIMES), "decimal": mark}
        rows = frame.to_csv(sep=separator, lineterminator=ending, quoting=random.choice([0, 0, 1]), **spelling)
        return (random.choice(["", "", f"An export{ending * 2}"]) + rows).encode(random.choice(["utf-8", "utf-8-sig"]))
    return sink.getvalue()


def zipped(members: dict[str, bytes], method: int = zipfile.ZIP_DEFLATED) -> bytes:
    with zipfile.ZipFile(sink := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return sink.getvalue()


def damaged(random: Random, content: bytes, times: int, start: int = 0) -> bytes:
    """Half of the faults go near the end, where binary formats keep their structure."""
    for _ in range(times):
        at = random.randint(random.choice([start, max(start, len(content) - 600)]), max(start, len(content)))
        new = random.choice([random.choice(JUNK).encode(), random.randbytes(1), b"\xff" * 4, b""])
        content = content[:at] + new + content[at + random.choice([len(new), len(new), 0, 1, 3]) :]
    return content


def check_file(random: Random, folder: Path) -> None:
    frame, form = made_up(random), random.choice(["csv", "csv", "csv", "parquet", "parquet", "xlsx"])
    shape, packing = random.choice(["wide", "wide", "long", "folder"]), random.choice(["", "", "", "gzip", "zip"])
    if shape == "folder":
        frame = frame.iloc[:, :3].set_axis(list("abc")[: frame.shape[1]], axis=1)
        files = {f"{name}.{form}": saved(random, frame[name].to_frame("close"), form) for name in frame}
    else:
        long = frame.rename_axis(columns="symbol").stack().rename("close").reset_index("symbol")
        files = {f"file.{form}": saved(random, long if shape == "long" else frame, form)}
    name, harm = random.choice(list(files)), random.choice(["", "row", "row", "inside", "inside", "packing", "cut"])
    if harm == "row" and form == "csv":
        files[name] = damaged(random, files[name], 1, files[name].index(b"\n", files[name].index(b"time")) + 1)
    elif harm == "inside" and form == "xlsx":
        with zipfile.ZipFile(io.BytesIO(files[name])) as book:
            parts = {part: book.read(part) for part in book.namelist()}
        files[name] = zipped({part: damaged(random, xml, random.random() < 0.3) for part, xml in parts.items()})
    elif harm in ("row", "inside"):
        files[name], harm = damaged(random, files[name], random.choice([1, 1, 3, 20])), "inside"
    if packing == "zip":
        files = {(name := "all.zip"): zipped(files, random.choice([0, 8, 8, 12, 14]))}
    elif packing:
        files[name] = gzip.compress(files[name], mtime=0)
    if harm == "packing" and packing:
        files[name] = damaged(random, files[name], 1)
    elif harm == "cut":
        files[name] = files[name][: random.randrange(len(files[name]))]
    for each, content in files.items():
        (folder / each).write_bytes(content)
    path = folder if shape == "folder" and packing != "zip" else folder / name
    try:
        table = read_table(str(path), Layout(), random.choice([None, folder]))
    except InputError as error:
        assert harm or "--" in str(error), f"a whole file is refused, and no option is offered: {error}"
        raise
    if harm != "inside" and (harm != "cut" or packing or form != "csv"):
        # A zip of one file is that file, whose series is named by its column.
        names = frame.columns if table.names.tolist() == ["close"] and frame.shape[1] == 1 else table.names
        found = pd.DataFrame(table.values, table.times.astype("M8[ns]"), names)
        found = found[~found.index.duplicated()].reindex(index=frame.index, columns=frame.columns)
        wrong = (~np.isclose(found, frame, 1e-9, 1e-12, equal_nan=True)).any(axis=1).sum()
        assert wrong <= 2 * (harm == "row"), f"wrong rows: {form}, {shape}, {packing or 'plain'}, {harm or 'whole'}"


def check_cells(random: Random, folder: Path) -> None:
    """Columns of any kind, under names that have a meaning, read with any options."""
    rows, numbers = random.choice([0, 1, 2, 9, 40]), np.random.default_rng(random.getrandbits(32))
    columns, is_parquet = [], random.random() < 0.5
    for _ in range(random.randint(1, 5)):
        start, stride = random.choice([0, 1, -5, 1990, 20240101, 45000, 1.7e9, 1.7e18]), random.choice([0, 1, 60, -1])
        counts = pl.Series(start + stride * np.arange(rows) // random.choice([1, 3]))
        words = random.sample([*JUNK, *WORDS, None], random.choice([1, 3]))
        dates = pl.Series(pd.date_range("2024-10-26", periods=rows, freq=random.choice(["h", "D"])).to_numpy())
        cells = random.choice(
            [
                pl.Series(numbers.standard_normal(rows)) * random.choice([1, 1, 1e308, 1e-310]),
                counts.cast(pl.Int64).cast(random.choice(TYPES if is_parquet else TYPES[:6]), strict=False),
                pl.Series(random.choices(words, k=rows), dtype=pl.String),
                dates.dt.to_string(random.choice([*TIMES, "%H:%M", "%Y-%m", "%Y%m%d", "%d/%m/%y"])),
                random.choice([dates, dates.dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Berlin")]),
                random.choice([counts, counts.reshape((rows, 1)), counts.to_frame("a").to_struct(), counts > 2]),
            ]
        )
        if rows and random.random() < 0.2 and not cells.dtype.is_nested():
            cells = cells.scatter(random.randrange(rows), words[0] if cells.dtype == pl.String else None)
        columns.append(cells)
    names, path = random.sample([*HEADINGS, *NAMES], len(columns)), folder / "file"
    frame = pl.DataFrame(dict(zip(names, columns, strict=True)))
    if is_parquet:
        frame.write_parquet(path)
    else:
        texts = [cells.cast(pl.String) if cells.dtype in (pl.Date, pl.Datetime) else cells for cells in columns]
        lines = [*[names][: random.random() < 0.9], *zip(*texts, strict=True)]
        path.write_text("".join(",".join("" if cell is None else str(cell) for cell in line) + "\n" for line in lines))
    options = {name: random.choice(values or names) for name, values in OPTIONS.items() if random.random() < 0.07}
    read_table(str(path), Layout(**options))


def check_index(random: Random, folder: Path) -> None:
    series = random.choice([30] * 9 + [10_000])
    if not (whole := folder.parent / f"{series}.index").exists():
        build_index(np.random.default_rng(0).standard_normal((16, series)).cumsum(axis=0), whole)
    (path := folder / "damaged.index").write_bytes(damaged(random, whole.read_bytes(), random.choice([1, 3])))
    like = random.randrange(series)
    found, every = SearchIndex(path).search(like), SearchIndex(whole).search(like, top=series)
    true = dict(zip(every.series, every.correlation, strict=True))
    assert np.allclose(found.correlation, [true[name] for name in found.series], 0, 1e-4), "a wrong r from an index"


def outcome(seed: int, folder: Path) -> tuple[str, str]:
    """Its kind, and for a fault what happened."""
    random, before = Random(seed), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    text.PIECE_CHARACTERS, text.SAMPLE_CHARACTERS, spill.HELD_BYTES, spill.PIECE_VALUES = random.choice(SIZES)
    try:
        random.choices([check_file, check_cells, check_index], [9, 10, 1])[0](random, folder)
        result = "read", ""
    except InputError:
        result = "refused", ""
    except BaseException as error:  # A panic in Rust is no `Exception`.
        places = [each for each in traceback.extract_tb(error.__traceback__) if "/comove/" in each.filename]
        where = f" at {Path(places[-1].filename).name}:{places[-1].lineno}" if places else f": {error}"
        result = f"FAULT: {type(error).__name__}{where}", re.sub(r"\s+", " ", str(error))[:200]
    grown = 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    return ("FAULT: memory", f"{grown / 1e9:.1f} GB") if grown > MOST_BYTES else result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0, help="The first case's.")
    parser.add_argument("--keep", type=Path, help="A folder for the cases' files.")
    given, counts, worker = parser.parse_args(), Counter[str](), None
    seed, until = given.seed, time.monotonic() + given.seconds
    with TemporaryDirectory() as top:
        while not counts or time.monotonic() < until:
            # Another process reads, so that a crash or a hang is one more outcome.
            limit = resource.RLIMIT_DATA, (4 * MOST_BYTES, 4 * MOST_BYTES)
            is_used = worker is not None
            worker = worker or get_context("spawn").Pool(1, resource.setrlimit, limit)
            with TemporaryDirectory(dir=top) as scratch:
                (folder := given.keep / str(seed) if given.keep else Path(scratch)).mkdir(parents=True, exist_ok=True)
                (reply := worker.apply_async(outcome, (seed, folder))).wait(MOST_SECONDS)
                kind, detail = reply.get() if reply.ready() else ("FAULT: a crash or a hang", "")
            # Addresses that an earlier case reserved count against the limit, so a new process has the last word.
            try_again = is_used and kind.startswith("FAULT: MemoryError")
            if try_again or not reply.ready():
                worker = worker.terminate()
            if try_again:
                continue
            counts[kind] += 1
            if kind.startswith("FAULT") and counts[kind] <= 2:
                print(f"Seed {seed}: {kind}. {detail}", flush=True)
            seed += 1
    print(*(f"{count:,} {kind}" for kind, count in counts.most_common()), sep="\n")
    sys.exit(any(kind.startswith("FAULT") for kind in counts))


if __name__ == "__main__":
    main()
