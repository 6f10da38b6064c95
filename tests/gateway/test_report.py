import json
import re

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from comove_cli import main
from tests.conftest import checked_page
from tests.gateway.conftest import HOSTILE
from tests.gateway.pages import PHONE, assert_fits_and_scrolls, assert_only_text, card, chart

STOCKS = "us_stocks_daily/adj_close_top500_2000_2024.parquet"


@pytest.fixture(scope="module")
def page(browser):
    with checked_page(browser) as opened:
        yield opened


@pytest.fixture
def report(tmp_path):
    """Writes the report of a file or a frame, and gives its data. Its `url` opens it."""

    def write(source, *options):
        if isinstance(source, pl.DataFrame):
            source.write_parquet(source := tmp_path / "<b>.parquet")
        output = tmp_path / "report.html"
        CliRunner().invoke(main.comove, ["report", str(source), "-o", str(output), *options], catch_exceptions=False)
        return json.loads(re.search(r'id="data".*?>(.*?)</script>', output.read_text())[1]) | {"url": output.as_uri()}

    return write


def noise(steps, series):
    return np.random.default_rng(0).standard_normal((steps, series))


def test_it_stands_alone_and_names_everything(report, page):
    moves, names = noise(400, 6), [HOSTILE, "b", "{{plotly}}", "d", "late", "early"]
    moves[:, 2] = moves[:, 0] + 0.2 * moves[:, 2]
    values = 100 + moves.cumsum(axis=0)
    values[:390, 4] = values[20:, 5] = np.nan
    written = report(pl.DataFrame(values, names).with_columns(flat=1.0))
    page.goto(written["url"])
    r = np.corrcoef(np.diff(values[:, [0, 2]], axis=0).T / values[:-1, [0, 2]].T)[0, 1]
    first = card(page, "Strongest pairs").locator(".row").first
    expect(first).to_have_text(f"{HOSTILE} ~ {{{{plotly}}}}r +{r:.3f} over 399 steps")
    assert [row[at + 1] for at, row in enumerate(written["correlogram"][:-1])].count(round(r, 3)) == 1
    expect(card(page, "Notes")).to_contain_text("Correlations are of returns")
    expect(card(page, "Clusters").locator(".names span")).to_have_text([HOSTILE, "{{plotly}}"])
    reasons = "as listed latelate", "for having ended earlyearly", "as constantflat"
    expect(card(page, "Left out")).to_have_text("Left out" + "".join(f"1 series sat out {each}" for each in reasons))
    for title in "Correlations", "Structural entropy", "Most unusual shapes":
        assert chart(card(page, title))["data"]
    assert all(len(text) < 8 for text in chart(card(page, "Strongest pairs"))["data"][0]["text"])
    for text, words in ("LATE", "Sat out as listed late, with 10 values"), ("plotly", f"of 2 · most like {HOSTILE}"):
        page.fill("#search", text)
        expect(card(page, "Found")).to_contain_text(words)
    first.focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    expect(card(page, "Strongest pairs").locator(".row").nth(1)).to_have_attribute("aria-current", "true")
    assert_only_text(page)


def test_on_a_phone_with_long_names(report, browser):
    names = [f"kubernetes.production-europe-west.payments.api-{number}.cpu.usage_seconds" for number in range(8)]
    with checked_page(browser, **PHONE) as page:
        page.goto(report(pl.DataFrame(noise(200, 8), names))["url"])
        assert len(set(chart(card(page, "Correlations"))["layout"]["xaxis"]["ticktext"])) == 8
        pairs = card(page, "Strongest pairs")
        pairs.locator(".row").nth(5).tap()
        expect(pairs.locator(".plot")).to_be_in_viewport(ratio=0.9)
        assert set(pairs.locator(".legend span").all_inner_texts()) < set(names)
        assert_fits_and_scrolls(page, pairs)


def test_real_stocks_mark_march_2020_and_keep_its_falls(report, page, data):
    page.goto(report(data / STOCKS)["url"])
    expect(card(page, "Strongest pairs").locator(".row").first).to_contain_text("AVB ~ EQR")
    for line in chart(card(page, "Strongest pairs"))["data"][2:]:
        assert float(line["text"][line["x"].index("2020-03-16")]) < -0.13
    marks = chart(card(page, "Structural entropy"))["data"][1]["x"]
    assert len(marks) < 6 and marks[-1].startswith("2020-03")


def test_short_locks_in_a_long_file_are_dips(report, page):
    values, starts = noise(100_000, 6), [61_111, 99_780]
    for start in starts:
        values[start : start + 220] += 4 * values[start : start + 220, :1]
    page.goto(report(pl.DataFrame(values))["url"])
    curve = chart(card(page, "Structural entropy"))["data"][0]
    dips = np.array(curve["x"])[np.array(curve["y"]) == 0]
    during = [(start < dips) & (dips < start + 280) for start in starts]
    assert np.any(during, axis=1).all() and np.any(during, axis=0).all()
    assert curve["x"][-1] == 99_999


def test_entropy_is_of_the_series_said_to_take_part(report, page, data):
    page.goto(report(data / "exchange_rates/fed_h10_daily.csv", "--min-overlap", "9000")["url"])
    taking_part = max(chart(card(page, "Structural entropy"))["data"][-1]["y"])
    left_out = sum(map(int, re.findall(r"(\d+) series sat out", card(page, "Left out").inner_text())))
    assert left_out > 12 and taking_part == 34 - left_out
    expect(card(page, "Structural entropy")).to_contain_text(f"{taking_part} series at most")


def test_opposed_camps_are_two_blocks(report, page):
    values = noise(300, 601)
    page.goto(report(pl.DataFrame(values[:, 1:] + 2 * values[:, :1] * np.tile([1, -1], 300)))["url"])
    cells = np.array(chart(card(page, "Correlations"))["data"][0]["z"])
    assert np.abs(cells).min() > 0.7
    assert (np.sign(cells) == np.kron([[1, -1], [-1, 1]], np.ones((75, 75)))).all()


def test_ticks_get_advice_that_works_and_local_times(report, page, data):
    ticks = data / "nse_ticks/ticks_long_2021-06-04.parquet", "--value", "ltp", "--zone", "Asia/Kolkata"
    raw = report(*ticks, "--to", "2021-06-04T10:30")
    page.goto(raw["url"])
    expect(page.locator(".heading")).to_contain_text("2021-06-04 09:15:45 to 2021-06-04 10:30:59 Asia/Kolkata")
    expect(card(page, "Notes")).to_contain_text("Try --step 1m.")
    assert raw["discords"]["rows"] and raw["pairs"][0][2] < 0.2 < 0.5 < report(*ticks, "--step", "1m")["pairs"][0][2]


def test_sparse_series_get_the_true_reason_and_an_option_that_works(report):
    values = noise(400, 3)
    values[np.arange(400)[:, None] // 4 % 3 == np.arange(3)] = np.nan
    assert "Try a larger --max-gap" in report(pl.DataFrame(values))["discords"]["reason"]
    assert report(pl.DataFrame(values), "--max-gap", "5")["discords"]["rows"]


def test_one_longer_history_keeps_no_series_from_its_discords_and_makes_no_dip(report):
    values = noise(600, 4)
    values[:300, 1:] = np.nan
    written = report(pl.DataFrame(values))
    assert {row["series"] for row in written["discords"]["rows"]} == {0, 1, 2, 3}
    assert set(written["entropy"]["entropy"]) == {None, 2}


def test_one_series_has_its_discords(report, page):
    values = np.sin(np.arange(2000) / 5) + noise(2000, 1)[:, 0] / 50
    values[1200:1230] = np.linspace(-1, 1, 30)
    page.goto(report(pl.DataFrame({"only": values}))["url"])
    assert len(chart(card(page, "Most unusual shapes"))["data"]) == 2
    assert 1150 < int(re.search(r"from (\d+);", card(page, "Most unusual shapes").inner_text())[1]) < 1230
    expect(card(page, "Correlations")).to_have_count(0)


@pytest.mark.parametrize("option", ["window", "length", "threshold"])
def test_a_setting_of_zero_is_an_error_and_makes_no_page(report, tmp_path, option):
    with pytest.raises(ValueError, match=f"{option} must be"):
        report(pl.DataFrame(noise(100, 3)), f"--{option}", "0")
    assert not list(tmp_path.glob("*.html"))
