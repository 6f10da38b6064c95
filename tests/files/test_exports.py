"""Layouts that people really save. Each gives the right table, at once or by following its refusal's advice."""

import gzip
import io
import json
import re
import shlex
from datetime import time

import click
import numpy as np
import pandas as pd
import pytest
import xlsxwriter

import comove
from comove import InputError
from comove_cli.common import options
from tests.files.exports import (
    AA,
    BARS,
    BB,
    DAYS,
    HOURS,
    MINUTES,
    MONTHS,
    assert_holds,
    long,
    text,
    wide,
    workbook,
    zipped,
)

CLEAN = wide().to_csv()
TWO_LEVELS = pd.concat({"Close": wide(), "Volume": wide() ** 2}, axis=1, names=["Price", "Ticker"])
FIELDS = {"Close aa": AA, "Close bb": BB, "Volume aa": AA**2, "Volume bb": BB**2}
SECONDS = MINUTES.as_unit("s").astype(int)
INFLUX = """#group,false,false,true,true,false,false,true,true
#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,dateTime:RFC3339,double,string,string
#default,mean,,,,,,,
,result,table,_start,_stop,_time,_value,_field,host"""
INFLUX_ROW = ",,%d,2024-03-14T09:00:00Z,2024-03-14T11:00:00Z,{t:%%FT%%TZ},{%s},load,%s"
DESCRIBED = "Description,Short rate,Long rate\nUnit:,Percent,Percent\nMultiplier:,1,1\nCurrency:,NA,NA\n"


def with_clock_cells():
    with xlsxwriter.Workbook(saved := io.BytesIO(), {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet, clock = book.add_worksheet(), book.add_format({"num_format": "hh:mm"})
        sheet.write_row(0, 0, ["date", "time", "aa", "bb"])
        for row, (at, a, b) in enumerate(zip(BARS, AA, BB, strict=True), 1):
            sheet.write_row(row, 0, [at.date(), None, a, b])
            sheet.write_datetime(row, 1, time(at.hour, at.minute), clock)
    return saved.getvalue()


def each(header, row, times=DAYS):
    return {f"{name}.csv": text(header, row, times, a) for name, a in (("aa", AA), ("bb", BB))}


def ticks(**columns):
    return long().assign(**columns).to_csv(index=False)


def parts(frame, name="part-{:05}.parquet"):
    return {
        name.format(n): frame[top : top + 5].to_parquet(index=False) for n, top in enumerate(range(0, len(frame), 5))
    }


EXPORTS = {
    "year, month, day": (text("year,month,day,aa,bb", "{t.year},{t.month},{t.day},{a},{b}"), DAYS),
    "day, month's name, year": (text("Day,Month,Year,aa,bb", "{t.day},{t:%b},{t.year},{a},{b}"), DAYS),
    "parts under other names": (text("Jahr;Monat;Tag;aa;bb", "{t:%Y;%m;%d};{a};{b}"), DAYS),
    "parts to the minute": (text("YY MM DD hh mm aa bb", "{t:%Y %m %d %H %M} {a} {b}", BARS), BARS),
    "day of the year": (text("YEAR,DOY,HR,aa,bb", "{t:%Y,%j,%H},{a},{b}", HOURS), HOURS),
    "year and month": (text("year,month,aa,bb", "{t.year},{t.month},{a},{b}", MONTHS), MONTHS),
    "year and quarter": (
        text("year,quarter,aa,bb", "{t.year},Q{t.quarter},{a},{b}", quarters := pd.date_range("2020", None, 8, "QS")),
        quarters,
    ),
    "parts in a long file": (
        text("year,month,station,x", "{t:%Y,%m},aa,{a}\n{t:%Y,%m},bb,{b}", MONTHS),
        MONTHS,
    ),
    "date and hour": (text("date,hour,aa,bb", "{t:%F,%H},{a},{b}", HOURS), HOURS),
    "hour 24": (text("date,hour,aa,bb", "{t:%F,%H},{a},{b}", HOURS).replace("2024-01-01,00", "2023-12-31,24"), HOURS),
    "clock as digits": (each("<DATE>,<TIME>,<CLOSE>,<VOL>", "{t:%Y%m%d,%H%M%S},{a},{b}", BARS), BARS),
    "clock as few digits": (text("Date,Time,aa,bb", "{t:%m/%d/%Y,%-H%M},{a},{b}", BARS), BARS),
    "clock as digits, no header": (each("", "{t:%Y%m%d;%H%M%S};{a}", BARS), BARS),
    "clock in a workbook": (with_clock_cells(), BARS),
    "a logger's record": (
        text('"TOA5","Site","1","os"\nTIMESTAMP,RECORD,aa,bb\nTS,RN,C,V\n,,Avg,Avg', "{t},{n},{a},{b}", MINUTES),
        MINUTES,
    ),
    "a count, last": (text("date,aa,bb,seq_no", "{t:%F},{a},{b},70{n}"), DAYS),
    "a count under any name": (text("Zeile,date,aa,bb", "{n},{t:%F},{a},{b}"), DAYS),
    "a weekday beside the date": (text("date,weekday,month,aa,bb", "{t:%F,%u,%m},{a},{b}"), DAYS),
    "units": (text("Time,aa,bb", "{t},{a} °C,{b:g} req/s", MINUTES), MINUTES),
    "units, close up": (text("Time,aa,bb", "{t},{a}m3/h,{b:g}kWh", MINUTES), MINUTES),
    "units and decimal commas": (text("date;aa;bb", "{t:%F};{a} kg;{b} €").replace(".", ","), DAYS),
    "thousands as a letter": (CLEAN.replace("10.0", "0.01K").replace("12.0", "0.000012M"), DAYS),
    "several tables": (f"Factors.\n\n{CLEAN}\n Annual figures\ndate,aa,bb\n2023,5,6\n2024,7,9\n\nEnd of file\n", DAYS),
    "a wider second table": (CLEAN + "\n" + text("day,x,y,z", "{t:%F},{a},{b},1") * 2, DAYS),
    "tables on a sheet": (CLEAN + ",,\nTable 2,,\n" + text("date,x,y", "{t:%F},{b},{a}"), DAYS),
    "a repeated header": (wide()[:3].to_csv() + wide()[3:6].to_csv() + "\n" + wide()[6:].to_csv(), DAYS),
    "a described header": (text(DESCRIBED + "Time Period,aa,bb", "{t:%F},{a},{b}"), DAYS),
    "annotations": (
        text(INFLUX, INFLUX_ROW % (0, "a", "aa"), MINUTES) + text("", INFLUX_ROW % (1, "b", "bb"), MINUTES),
        MINUTES,
    ),
    "annotations, repeated": (
        text(INFLUX, INFLUX_ROW % (0, "a", "aa"), MINUTES) + "\n" + text(INFLUX, INFLUX_ROW % (1, "b", "bb"), MINUTES),
        MINUTES,
    ),
    "a header for each series": (
        "".join(text("name,tags,time,mean", f"cpu,{n},{{t.value}},{{{n[0]}}}", MINUTES) for n in ("aa", "bb")),
        MINUTES,
    ),
    "years across, and a last comma": (
        '\ufeff"Source","Made up",\n\n"Updated","2024-06-28",\n\n"Country","Indicator",'
        + "".join(f'"{year}",' for year in range(2016, 2024))
        + "".join(f'\n"{name}","Output",' + "".join(f'"{x}",' for x in row) for name, row in wide().items()),
        range(2016, 2024),
    ),
    "milliseconds, then microseconds": (
        text("time,aa,bb", "{t},{a},{b}", SECONDS * np.repeat([10**3, 10**6], [5, 3])),
        MINUTES,
    ),
    "seconds, then milliseconds": (text("ts,aa,bb", "{t},{a},{b}", SECONDS * np.repeat([1, 10**3], 4)), MINUTES),
    "epoch under a longer name": (text("aa,bb,eventTime", "{a},{b},{t}", SECONDS), MINUTES),
    "periods": (wide().to_period().to_parquet(), DAYS),
    "monthly periods": (wide(MONTHS).to_period().to_parquet(), MONTHS),
    "an offset of half an hour": (wide(MINUTES.tz_localize("UTC").tz_convert("+05:30")).to_parquet(), MINUTES),
    "a negative offset": (wide(MINUTES.tz_localize("UTC").tz_convert("-03:30")).to_parquet(), MINUTES),
    "midnights with offsets": (wide(DAYS.tz_localize("Asia/Tokyo")).to_csv(), DAYS),
    "midnights of two zones": (
        {
            "aa.csv": wide(DAYS.tz_localize("Europe/Berlin")).aa.to_csv(),
            "bb.csv": wide(DAYS.tz_localize("America/New_York")).bb.to_csv(),
        },
        DAYS,
    ),
    "midnights in three forms": (
        {"aa.parquet": wide(DAYS.tz_localize("Asia/Kolkata"))[["aa"]].to_parquet(), "bb.csv": wide().bb.to_csv()},
        DAYS,
    ),
    "Close/Last": (each("Date,Close/Last,Volume", "{t:%m/%d/%Y},${a},{b}"), DAYS),
    "Close (USD)": (each("Date,Open,Close (USD)", "{t:%F},{b},{a}"), DAYS),
    "day, month, year under other names": (text("dia,mes,ano,aa,bb", "{t:%d,%m,%Y},{a},{b}"), DAYS),
    "a count named like an id": (text("date,aa,entry_id,bb", "{t:%F},{a},70{n},{b}"), DAYS),
    "long units": (text("Time,aa,bb", "{t},{a} mm Hg,{b:g} requests/second", MINUTES), MINUTES),
    "times on the right": (text("aa,aa time,bb,bb time", "{a},{t},{b},{t}", MINUTES), MINUTES),
    "seconds for each series": (text("Time (s),aa,Time (s),bb", "{n}.5,{a},{n}.5,{b}"), np.arange(8) + 0.5),
    "a repeated header, with spaces": (
        "".join(wide()[top : top + 4].to_csv(sep=" ").replace(" ", "   ") for top in (0, 4)),
        DAYS,
    ),
    "milliseconds across 1970": (
        text("time,aa,bb", "{t.value:.0f},{a},{b}", old := pd.date_range("1970-01-20", None, 8, "2000D")).replace(
            "000000,", ","
        ),
        old,
    ),
    "parts in folders": (parts(long(), "2024/{}/data.parquet"), DAYS),
    "a folder with its download": (each("date,x", "{t:%F},{a}") | {"all.zip": zipped({}), "about.json": "{}"}, DAYS),
    "a zip": (zipped({"data/prices.csv": CLEAN, "README.txt": "Prices", "__MACOSX/._prices.csv": "x"}), DAYS),
    "a zip of series": (zipped(each("date,close", "{t:%F},{a}")), DAYS),
    "a zip of Parquet": (zipped({"prices.parquet": wide().to_parquet()}), DAYS),
    "a folder of zips": ({f"{n[:2]}.zip": zipped({n: c}) for n, c in each("date,close", "{t:%F},{a}").items()}, DAYS),
    "long parts": (parts(long().sort_values("symbol")) | {"_SUCCESS": ""}, DAYS),
    "long parts under any name": (parts(long(), "prices{}.parquet"), DAYS),
    "wide parts": (parts(wide().reset_index()), DAYS),
    "parts by key": (
        {f"symbol={n}/year=2024/0.parquet": wide()[n].rename("close").reset_index().to_parquet() for n in ("aa", "bb")},
        DAYS,
    ),
    "parts by date": (
        {
            f"date={day:%F}/0.parquet": rows.drop(columns="date").to_parquet(index=False)
            for day, rows in long().groupby("date")
        },
        DAYS,
    ),
    "a long file for each day": (
        {f"{day:%F}.csv": rows.to_csv(index=False) for day, rows in long().groupby("date")},
        DAYS,
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_no_option_is_needed(read, name):
    content, times = EXPORTS[name]
    assert_holds(read(content), times)


def test_the_first_of_several_tables_is_read_with_a_note(read):
    read(EXPORTS["several tables"][0])
    assert "only the first table, which ends before 'Annual figures'" in read.said


@pytest.mark.parametrize(
    "names", ["steps,minutes", "day,hour", "record,sample", "time,year", "period,index", "cpu_time,id", "TS,N"]
)
def test_a_name_alone_neither_drops_a_column_nor_makes_it_the_time(read, names):
    assert_holds(read(text(f"date,{names}", "{t:%F},{a},{b}")), **dict(zip(names.split(","), (AA, BB), strict=True)))


@pytest.mark.parametrize("content", [TWO_LEVELS.to_csv(), workbook(TWO_LEVELS), TWO_LEVELS.to_parquet()], ids="twp")
def test_a_header_of_two_levels(read, content):
    assert_holds(read(content), **FIELDS)
    assert_holds(read(content, value="Close"))
    assert_holds(read(content, value="aa"), Close=AA, Volume=AA**2)


@pytest.mark.parametrize("header", ["Time,aa,Time,bb", "aa_time,aa,bb_time,bb", "t1,aa,t2,bb"])
def test_each_series_is_matched_by_its_own_time(read, header):
    later = MINUTES + pd.Timedelta("2min")
    rows = (f"{t},{a},{u},{b}" for t, a, u, b in zip(MINUTES, AA, later, BB, strict=True))
    table = read("\n".join([header, *rows, f",,{later[-1] + later.freq},1"]))
    assert_holds(table, pd.date_range(MINUTES[0], None, 11, "min"), aa=[*AA, *[np.nan] * 3], bb=[np.nan] * 2 + [*BB, 1])


def test_a_range_query_of_prometheus(read):
    results = [
        {
            "metric": {"__name__": "up", "job": "x", "instance": name},
            "values": list(zip(SECONDS, map(str, x), strict=True)),
        }
        for name, x in wide().items()
    ]
    table = read(json.dumps({"status": "success", "data": {"resultType": "matrix", "result": results}}, indent=1))
    assert_holds(table, MINUTES, **{"up{instance=aa,job=x}": AA, "up{instance=bb,job=x}": BB})


def test_a_small_fall_of_a_counter_is_no_reset(read):
    rises = np.array([0, 100, 300, -1, 201, 400, 100, 300])
    table = read(text("time,aa,bb", "{t},{a},{b}", MINUTES, 1_000_000 + rises.cumsum(), 500 + rises.clip(0).cumsum()))
    assert comove.find_pairs(table, 0.5, transform="rate").correlation > 0.9999


@pytest.mark.parametrize("step", [None, "1d"])
def test_daily_bars_of_two_zones_move_together(read, step):
    zones = {"aa.csv": "Europe/Berlin", "bb.csv": "America/New_York"}
    table = read({name: wide(DAYS.tz_localize(zone)).aa.to_csv() for name, zone in zones.items()}, step=step)
    assert_holds(table, aa=AA, bb=AA)


def test_an_empty_first_cell_removes_no_series(read):
    table = read(text("date,aa,bb", "{t:%F},{a},{b}", b=["", *(2 * AA[1:])]))
    assert comove.find_pairs(table, 0.5).correlation == pytest.approx([1])


def test_the_row_that_differs_is_blamed(read):
    with pytest.raises(InputError, match="'16:00' in data row 1,"):
        read(text("date,aa,bb\n16:00,19,38", "{t:%Y/%m/%d},{a},{b}"))


@pytest.mark.parametrize(
    "series",
    [
        [0, 0, 500, 510, 505, 0, 0, 495],
        [9000, 9900, 9999, 9999, 9999, 9950, 9800, 9999],
        [3, 4, 100, 100, 100, 2, 5, 3],
        [-1, -1, 0, 1, 2, -1, 3, 0],
        [-99, -98, -99, -95, -90, -99, -97, -96],
        [99.99, 99.99, 99.5, 99.7, 99.99, 99.1, 99.99, 99.6],
        [0, 0, 999, 999, 0, 0, 999, 0],
        [5, 6, 7, 950, 6, 5, 7, 8],
        [-40, -40, -40, -35, -20, -28, -40, -31],
        [-999] * 8,
    ],
)
def test_ordinary_extremes_are_not_taken_for_codes(read, series):
    assert_holds(read(text("date,aa,bb", "{t:%F},{a},{b}", a=series, b=series)), aa=series, bb=series)


def gappy(cell, rows=(1, 2, 5)):
    a, b = (np.where(np.isin(np.arange(8), at), cell, series.astype(str)) for series, at in ((AA, rows), (BB, [0])))
    return {"a": a, "b": b}, {"aa": np.where(a == cell, np.nan, AA), "bb": np.where(b == cell, np.nan, BB)}


# A file, which of the options offered a user would take, and the times and series that it holds.
REFUSED = [
    *(
        (text(header, row, **gappy(cell)[0]), "--missing", DAYS, gappy(cell)[1])
        for cell in (
            "-99.99",
            "-9999",
            "999.9",
            "-32768",
            "-200",
            "-999.25",
            "65535",
            "1e+20",
            "12*",
            "unavailable",
            "<1",
            "Bad Input",
            "#DIV/0!",
        )
        for header, row in (("date,aa,bb", "{t:%F},{a},{b}"), ("entity_id,state,when", "aa,{a},{t:%F}\nbb,{b},{t:%F}"))
    ),
    (
        text("date,aa,bb", "{t:%F},{a},{b}", **gappy("off", range(1, 6))[0]),
        "--missing",
        DAYS,
        gappy("off", range(1, 6))[1],
    ),
    (text("date,aa,bb\n16:00,19,38", "{t:%Y/%m/%d},{a},{b}"), "--missing", DAYS, {}),
    (text("date,aa,bb,cc", "{t:%F},{a},{b},{n} ms").replace("7 ms", "7 s"), "--ignore", DAYS, {}),
    (text("date,aa,bb", "{t:%d/%m/%Y},{a},{b}", MONTHS), "--time-format '%d", MONTHS, {}),
    (text("date,aa,bb", '{t:%F},"{a:.3f}",{b:g}').replace(".", ","), "--decimal-comma", DAYS, {}),
    (text("date,aa,settled,bb", "{t:%F},{a},{t:%Y-03-%d},{b}"), "--time 'date'", DAYS, {}),
    (text("read,aa,seen,bb", "{t:%F},{a},{t:%F},{b}"), "--time 'each'", DAYS, {}),
    (
        text("time,aa,bb", "{t},{a},{b}", [3, 1, 4, 15, 9, 2, 6, 5]),
        "--time 'none'",
        range(8),
        {"time": [3, 1, 4, 15, 9, 2, 6, 5], "aa": AA, "bb": BB},
    ),
    (text("", "150000000{n},{a},{t}000", SECONDS), "--time '2'", MINUTES, {"0": 1.5e9 + np.arange(8), "1": AA}),
    (text("date,Uhr,aa,bb", "{t:%F,%H%M},{a},{b}", BARS), "--time 'date,Uhr'", BARS, {}),
    (text("date,code,x", "{t:%F},7,{a}\n{t:%F},8,{b}"), "--stream", DAYS, {"7": AA, "8": BB}),
    (ticks(close=0, bid=long().close, ask=1).replace("close", "size"), "--value 'bid'", DAYS, {}),
    (
        pd.concat([long().assign(side="bid"), long().assign(side="ask")]).to_csv(index=False),
        "--stream",
        DAYS,
        {"aa ask": AA, "aa bid": AA, "bb ask": BB, "bb bid": BB},
    ),
    (wide().reset_index(drop=True).T.add_prefix("x").to_csv(index_label="who"), "--series-in", range(8), {}),
    (("Café\n" + CLEAN).encode("cp1252"), "--encoding", DAYS, {}),
    (parts(long().sort_values("symbol"), "prices{}.parquet"), "--stream", DAYS, {}),
    ({f"2024-0{n}.csv": wide()[4 * n - 4 : 4 * n].to_csv() for n in (1, 2)}, "--series-in", DAYS, {}),
    (CLEAN + "\n" + CLEAN, "--step", DAYS, {}),
    (long().sort_values(["symbol", "date"]).drop(columns="date").to_csv(index=False), "--time '", range(8), {}),
    (each("when,close", "{t},{a}", SECONDS), "--time 'when'", MINUTES, {}),
    ({"aa.csv": wide().aa.to_csv(), "bb.csv": wide(DAYS + pd.Timedelta("16h")).bb.to_csv()}, "--step", DAYS, {}),
    (
        {"aa.csv": wide(MINUTES).aa.to_csv(), "bb.csv": wide(MINUTES.tz_localize("UTC")).bb.to_csv()},
        "--zone",
        MINUTES,
        {},
    ),
    ({"aa.csv": wide().aa.to_csv(), "bb.csv": wide().bb.to_csv(index=False)}, "--time", range(8), {}),
]


@click.command()
@options.table_file
def parse(source):
    parse.options = source.options


@pytest.mark.parametrize("case", range(len(REFUSED)))
@pytest.mark.parametrize("seed", range(3))
def test_a_refusals_advice_gives_the_right_table(read, case, seed):
    content, wanted, times, series = REFUSED[case]
    random = np.random.default_rng([case, seed])
    if isinstance(content, str) and seed:
        above, below = (
            random.choice(["", "Exported\n\n", "# Made: today\n"]),
            random.choice(["", "\n\n", "Source: us\n"]),
        )
        content = (above + content + below).replace("\n", random.choice(["\n", "\r\n"])).encode()
        content = [content, gzip.compress(content), zipped({"a.csv": content})][random.integers(3)]
    with pytest.raises(InputError) as refusal:
        read(content)
    offered = re.findall(r"--[a-z-]+(?: '[^']*'| cp\d+)?", str(refusal.value))
    parse.main(
        ["-", *shlex.split(next(option for option in offered if option.startswith(wanted)))], standalone_mode=False
    )
    assert_holds(read(content, **parse.options), times, **series)


def test_a_code_can_be_kept_or_named_in_any_form(read):
    cells, series = gappy("-99.99")
    assert read(text("date,aa,bb", "{t:%F},{a},{b}", **cells), missing=("none",)).values[1, 0] == -99.99
    frame = pd.DataFrame(series, DAYS).fillna(-99.99).astype("float32")
    with pytest.raises(InputError, match=r"--missing '-99\.99'"):
        read(frame.to_parquet())
    assert_holds(read(frame.to_parquet(), missing=("-99.990",)), **series)


@pytest.mark.parametrize(
    "content",
    [CLEAN, ticks(), each("date,x", "{t:%F},{a}"), wide().rename(lambda day: f"{day:%F}").T.to_csv()],
    ids="wlfr",
)
def test_some_series_and_some_times(read, content):
    assert_holds(read(content, select=("b*",)), bb=BB)
    assert_holds(read(content, select=("!b?",), start="2024-01-30", end="2024-02-01"), DAYS[2:5], aa=AA[2:5])
    assert_holds(read(content, start="2024-02"), DAYS[4:], aa=AA[4:], bb=BB[4:])
    for options_given, message in (
        ({"select": ("c",)}, "no series matches"),
        ({"start": "2025"}, "no row"),
        ({"end": "1/2/24"}, "--to must be"),
    ):
        with pytest.raises(InputError, match=message):
            read(content, **options_given)


def test_the_ends_of_a_period_are_on_the_local_clock_unless_they_have_an_offset(read):
    content = wide(MINUTES.tz_localize("UTC")).to_csv()
    table = read(content, zone="Europe/Berlin", start="2024-03-14 10:59", end="2024-03-14T05:01-05:00")
    assert_holds(table, MINUTES[2:5], aa=AA[2:5], bb=BB[2:5])
    assert read(wide().to_csv(index=False), start="2", end="4").times.tolist() == [2, 3, 4]


def test_a_second_key_that_starts_after_the_sample_is_noticed(read, shrink):
    shrink()
    content = pd.concat([long().assign(side="bid"), long().assign(side="ask")]).to_csv(index=False)
    with pytest.raises(InputError, match="--stream 'symbol,side'"):
        read(content)
    assert_holds(read(ticks(state=["ok", "late", "ok", "ok"] * 4)))
    with pytest.raises(InputError, match="--stream 'who'"):
        read(pd.concat([wide().assign(who=who) for who in "xy" for _ in range(3)]).to_csv())
