from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import comove
from comove import InputError, as_table
from tests.files.exports import AA, BB, DAYS, MINUTES, assert_holds, long, wide

FLAT = wide().reset_index()
FRAMES = {
    "index": wide(),
    "newest first": wide()[::-1],
    "decimals": wide().map(Decimal),
    "Arrow types": FLAT.convert_dtypes(dtype_backend="pyarrow"),
    "nullable types": FLAT.convert_dtypes(),
    "date objects": FLAT.assign(date=DAYS.date),
    "dates as text": FLAT.assign(date=DAYS.strftime("%d.%m.%Y"))[::-1],
    "an index of text": wide(DAYS.strftime("%F"))[::-1],
    "numbers as text": wide().astype(str),
    "periods": wide().to_period(),
    "local midnights": wide(DAYS.tz_localize("Asia/Tokyo")),
    "midnights at an offset": wide(DAYS.tz_localize("+05:30")),
    "epoch": FLAT.drop(columns="date").assign(timestamp=DAYS.as_unit("s").astype(int)),
    "split date": FLAT.drop(columns="date").assign(year=DAYS.year, month=DAYS.month, day=DAYS.day)[::-1],
    "Polars": pl.from_pandas(FLAT),
    "Polars decimals": pl.from_pandas(FLAT).with_columns(pl.col("aa").cast(pl.Decimal(9, 2))),
    "lazy": pl.from_pandas(FLAT).lazy(),
    "Arrow": pa.Table.from_pandas(FLAT),
    "long": long().sample(frac=1, random_state=0),
    "long Polars": pl.from_pandas(long()).with_columns(pl.col("symbol").cast(pl.Categorical)),
    "long categories": long().astype({"symbol": "category"}).set_index("date"),
    "stacked": long().set_index(["date", "symbol"]).close,
    "stacked without names": wide(DAYS.rename(None)).stack(),
    "Arrow at an offset": pa.Table.from_pandas(wide(DAYS.tz_localize("+05:30")).reset_index()),
    "a record batch": pa.RecordBatch.from_pandas(FLAT),
    "numbers as categories": wide().astype("category"),
    "by symbol, then date": long().set_index(["symbol", "date"]).sort_index(),
}


@pytest.mark.parametrize("name", FRAMES)
def test_a_frame_is_read_as_its_file_would_be(name):
    assert_holds(as_table(FRAMES[name]))
    assert comove.find_pairs(FRAMES[name], 0.01).correlation == pytest.approx([np.corrcoef(AA, BB)[0, 1]])


def test_names_keep_their_types():
    assert as_table(long().replace({"symbol": {"aa": 1001, "bb": 999}}).astype({"symbol": int})).names.tolist() == [
        1001,
        999,
    ]
    assert as_table(wide().set_axis([7, 3], axis=1)).names.tolist() == [7, 3]
    two = pd.concat({"Close": wide(), "High": wide() ** 2}, axis=1)
    assert as_table(two).names.tolist() == list(two.columns)
    assert_holds(as_table(two, value="Close"))
    assert as_table(wide().set_axis([1001, 1002], axis=1).stack()).names.tolist() == [1001, 1002]


def test_a_name_of_two_levels_can_be_passed_back():
    two, name, other = pd.concat({"Close": wide(), "High": wide() ** 2}, axis=1), ("Close", "aa"), ("High", "aa")
    watched = comove.find_pairs(two, 0.5, watch=[(name, other)])
    assert (name, other) in zip(watched.a, watched.b, strict=True)
    assert name not in comove.find_pairs(two, 0.1, remove=name).a.tolist()


@pytest.mark.parametrize("frame", [pd.DataFrame(), wide()[[]], wide().astype(complex)])
def test_a_frame_without_numbers_is_refused(frame):
    with pytest.raises(InputError, match="no values"):
        as_table(frame)


@pytest.mark.parametrize(
    "labels",
    [list("hgfedcba"), [5, 3, 9, 1, 2, 8, 7, 0], np.arange(8) / 2, pd.to_timedelta(range(8), "s").rename("time")],
)
def test_an_index_that_is_no_time_only_labels_the_rows(labels):
    assert_holds(as_table(wide(labels)), labels)


@pytest.mark.parametrize("kind", [lambda frame: frame, pl.from_pandas, pa.Table.from_pandas])
def test_times_with_a_zone_are_in_utc_and_their_gaps_count(kind):
    times = MINUTES + pd.to_timedelta([0] * 6 + [200] * 2, "min")
    table = as_table(kind(wide(times.tz_localize("UTC").tz_convert("America/New_York")).reset_index()))
    assert_holds(table, times)
    assert (table.zone, table.step, table.elapsed.tolist()) == ("America/New_York", 60e9, [1] * 6 + [np.inf, 1])


def test_a_refusal_names_keywords_that_work():
    quotes = long().rename(columns={"close": "bid"}).assign(ask=0.5)
    with pytest.raises(InputError, match=r"value='bid' or value='ask' .*comove\.as_table"):
        comove.find_pairs(quotes, 0.5)
    assert_holds(as_table(quotes, value="bid"))
    assert_holds(as_table(quotes, value="bid", select="b*", end=DAYS[2], step="1d"), DAYS[:3], bb=BB[:3])
    for data, options in (quotes, {"values": "bid"}), (AA, {"step": "1d"}):
        with pytest.raises(InputError):
            as_table(data, **options)


def test_a_column_that_is_left_out_is_named():
    with pytest.warns(UserWarning, match="left out 'note'"):
        assert_holds(as_table(wide().assign(note="fine")))


def test_a_frame_is_not_changed():
    frame = wide().replace(11, -999)
    assert np.isnan(as_table(frame, missing=-999).values[2, 0])
    assert frame.aa.iloc[2] == -999


@pytest.mark.parametrize("rows", [0, 1, 2])
def test_the_shortest_frames(rows):
    for frame in wide(MINUTES), wide(None), pl.from_pandas(wide(MINUTES).reset_index()):
        np.testing.assert_array_equal(as_table(frame[:rows]).values, wide()[:rows])


@pytest.mark.parametrize(("comma", "expected"), [(False, [1234, 2500]), (True, [1.234, 2.5])])
def test_the_decimal_mark_of_text_can_be_given_either_way(comma, expected):
    table = comove.as_table(pl.DataFrame({"a": ["1,234", "2,500"]}), decimal_comma=comma)
    assert table.values.ravel().tolist() == expected
