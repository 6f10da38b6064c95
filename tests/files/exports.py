"""One small table, and ways in which programs and people save it."""

import io
import zipfile

import numpy as np
import pandas as pd

AA = np.array([10, 12, 11, 15, 14, 18, 13, 17.0])
BB = np.array([30, 31, 29, 28, 33, 30, 35, 31.0])
DAYS = pd.date_range("2024-01-28", periods=8, name="date")
MINUTES = pd.date_range("2024-03-14 09:57", periods=8, freq="min", name="time")
# Two bars on each of four days, over the end of a year.
BARS = pd.date_range("2023-12-30", periods=4).repeat(2) + pd.to_timedelta(["9h30m", "15h35m"] * 4)
HOURS = pd.date_range("2023-12-31 20:00", periods=8, freq="h")
MONTHS = pd.date_range("2023-09-01", periods=8, freq="MS")


def text(header, row, times=DAYS, a=AA, b=BB):
    """`row` is a format, of the time `t`, the values `a` and `b`, and the row's number `n`."""
    rows = (row.format(t=t, a=x, b=y, n=n) for n, (t, x, y) in enumerate(zip(times, a, b, strict=True)))
    return "".join(f"{line}\n" for line in [*filter(None, [header]), *rows])


def wide(times=DAYS):
    return pd.DataFrame({"aa": AA, "bb": BB}, times)


def long(times=DAYS):
    return wide(times).rename_axis(columns="symbol").stack().rename("close").reset_index()


def workbook(frame, **options):
    frame.to_excel(saved := io.BytesIO(), engine="xlsxwriter", **options)
    return saved.getvalue()


def zipped(files):
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return saved.getvalue()


def assert_holds(table, times=DAYS, **series):
    series = series or {"aa": AA, "bb": BB}
    assert table.names.tolist() == list(series)
    np.testing.assert_allclose(table.values.T, list(series.values()), rtol=1e-6)
    np.testing.assert_array_equal(table.times, np.asarray(times))
