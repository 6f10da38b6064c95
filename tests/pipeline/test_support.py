"""What `support` does to the alerts on real prices. The counts were worked out apart, in NumPy."""

from collections import Counter

import polars as pl

from tests.kafka.deployment import comove, json_lines

MONITORS = "".join(
    f'[[correlation]]\nname = "{name}"\nwindow = 60\nthreshold = 0.8\ntransform = "returns"\n{keys}\n'
    for name, keys in (("default", ""), ("plain", "support = false"))
)


def formed(path, top, tmp_path):
    (config := tmp_path / "c.toml").write_text(f"{top}\n{MONITORS}")
    alerts = json_lines(comove("run", path, "--config", config).stdout)
    return Counter(alert["monitor"] for alert in alerts if alert["type"] == "pair.formed")


def test_a_week_of_minutes(data, tmp_path):
    top = 'step = "1m"\nhours = "09:15-15:30"\nzone = "Asia/Kolkata"'
    assert formed(data / "nse_ticks/minutes_2021-06-07_to_11.parquet", top, tmp_path) == {"plain": 15, "default": 8}


def test_a_year_of_days(data, tmp_path):
    stocks = pl.read_parquet(data / "us_stocks_daily/adj_close_top500_2000_2024.parquet")
    days = stocks.filter(pl.first().cast(pl.String).is_between(pl.lit("2018-10"), pl.lit("2020")))
    days.write_parquet(path := tmp_path / "stocks.parquet")
    assert formed(path, 'step = "1d"', tmp_path) == {"plain": 4285, "default": 4199}
