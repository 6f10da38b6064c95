import pytest

from comove.tables.files.read import read_table
from comove.tables.sheets.layout import Layout

# Steps, series, and the first step's time.
SHAPES = {
    "burke_gilman/daily_2019.csv": (365, 4, "2019-01-01"),
    "burke_gilman/hourly.csv": (50_993, 5, "2014-01-01T00:00"),
    "covid_us_counties/time_series_covid19_confirmed_US.csv": (163, 3261, "2020-01-22"),
    "daisy/cstr.dat": (7500, 3, "0.1"),
    "daisy/evaporator.dat": (6305, 6, "0"),
    "daisy/foetal_ecg.dat": (2500, 8, "0"),
    "daisy/steamgen.dat": (9600, 8, "0"),
    "daisy/winding.dat": (2500, 7, "0"),
    "eeg/eeg_64ch_wide.parquet": (25_600, 64, "0"),
    "exchange_rates/fed_h10_daily.csv": (12_153, 34, "1971-01-04"),
    "google_cluster_cpu/cpu_10days_wide.parquet": (2880, 97, "0"),
    "hotsax/300_signal1.txt": (536_976, 1, "0"),
    "hotsax/TEK16.txt": (5000, 1, "0"),
    "hotsax/chfdbchf15_1.csv": (15_000, 1, "0"),
    "hotsax/ecg0606_1.csv": (2299, 1, "0"),
    "irish_wind/wind.csv": (6574, 12, "1961-01-01"),
    "nab/realKnownCause/ec2_request_latency_system_failure.csv": (4032, 1, "2014-03-07T03:41"),
    "nab/realKnownCause/machine_temperature_system_failure.csv": (22_695, 1, "2013-12-02T21:15"),
    "nab/realKnownCause/nyc_taxi.csv": (10_320, 1, "2014-07-01T00:00"),
    "nse_ticks/raw_sample": (17_174, 1, "2021-06-01T09:15:50"),
    "nse_ticks/raw_sample/INFY_2021-06-01_.csv": (18_600, 2, "2021-06-01T09:15:50"),
    "nse_ticks/ticks_long_2021-06-04.parquet": (23_281, 50, "2021-06-04T09:15:45"),
    "skab/valve1/0.csv": (1147, 10, "2020-03-09T10:14:33"),
    "ucr_anomaly/135_UCR_Anomaly_InternalBleeding16_1200_4187_4199.txt": (7501, 1, "0"),
    "ucr_anomaly/136_UCR_Anomaly_InternalBleeding17_1600_3198_3309.txt": (7500, 1, "0"),
    "us_stocks_daily/adj_close_all_2018_2022.parquet": (1259, 6031, "2018-01-02"),
    "us_stocks_daily/adj_close_top500_2000_2024.parquet": (6084, 500, "2000-01-03"),
    "us_stocks_daily/raw_sample/BETS.csv": (2207, 6, "2015-06-01"),
    "us_stocks_daily/raw_sample/GOOG.csv": (4922, 6, "2004-08-19"),
}


@pytest.mark.parametrize("name", SHAPES)
def test_no_option_is_needed(data, name):
    table = read_table(str(data / name), Layout())
    assert table.values.shape == SHAPES[name][:2]
    assert str(table.times[0]).startswith(SHAPES[name][2])


def test_a_folder_of_downloads_needs_only_its_column(data):
    table = read_table(str(data / "us_stocks_daily/raw_sample"), Layout(value="Adj Close"))
    assert (table.names.tolist(), table.values[-1].tolist()) == (["BETS", "GOOG"], [1.64, 136.289993])


def test_names_are_kept(data):
    stocks = read_table(str(data / "us_stocks_daily/adj_close_all_2018_2022.parquet"), Layout())
    assert {"NA", "NAN", "TRUE"} <= set(stocks.names)
    counties = read_table(str(data / "covid_us_counties/time_series_covid19_confirmed_US.csv"), Layout())
    assert (counties.names[1], (counties.values == 0).all(axis=0).sum()) == ("Guam, US", 146)
