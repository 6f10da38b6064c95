import numpy as np
import polars as pl
import pytest

from comove_services.protocol import messages
from tests.gateway.conftest import HOSTILE
from tests.kafka.deployment import comove


def assert_only_text(page):
    assert page.locator("main img, main b, header img, main tspan[style*=bold]").count() == 0


@pytest.mark.parametrize("gateway", ["secret"], indirect=True)
def test_the_dashboard_asks_for_the_token_and_keeps_names_as_text(gateway, page):
    page.goto(gateway.url)
    page.fill("#token", "secret")
    page.click("#login button")
    page.locator("#alerts tbody tr", has_text=HOSTILE).click()
    page.locator("#detail .legendtext", has_text=HOSTILE).wait_for()
    page.locator("#network .textpoint", has_text=HOSTILE).wait_for()
    page.locator("#pairs td", has_text=HOSTILE).wait_for()
    page.locator("#watch .legendtext", has_text="plain ~ other").wait_for()
    page.locator("main > section:first-child tbody tr", has_text="1 formed").click()
    page.locator("#digest tr", has_text="Merged").locator("td", has_text=HOSTILE).wait_for()
    assert_only_text(page)


def test_a_hundred_thousand_pairs_put_little_on_the_page(gateway, page):
    pairs = (
        messages.OpenPair(1, "m", 0, f"s{n // 10}", f"t{n // 100}.{n % 10}", 0.9 + n / 2e6) for n in range(100_000)
    )
    gateway.take((messages.PAIRS, 0, messages.encode(("m", pair.a, pair.b)), messages.encode(pair)) for pair in pairs)
    page.goto(gateway.url)
    page.locator("#pair-count", has_text="of 100,001").wait_for()
    page.locator("#network .point").first.wait_for()
    assert page.locator("*").count() < 6000
    page.fill("#search", "s9876 t987.3")
    page.locator("#pair-count").get_by_text("1", exact=True).wait_for()
    assert page.locator("#pairs tbody td").all_inner_texts()[:2] == ["s9876", "t987.3"]


def test_the_report_stands_alone(page, tmp_path):
    random = np.random.default_rng(0)
    moves = random.standard_normal((400, 4))
    moves[:, 2] = moves[:, 0] + 0.2 * moves[:, 2]
    frame = pl.DataFrame(100 + moves.cumsum(axis=0), schema=[HOSTILE, "b", "{{plotly}}", "d"]).with_columns(flat=1.0)
    frame.write_csv(tmp_path / "<b>.csv")
    comove("report", tmp_path / "<b>.csv", "--output", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    page.locator("#pair .legendtext", has_text=HOSTILE).wait_for()
    notes = page.inner_text("#notes")
    assert "Correlations are of returns" in notes
    assert "1 series sat out as constant: flat" in notes
    returns = frame.select(pl.all().pct_change()).drop_nulls().to_numpy()
    r = np.corrcoef(returns[:, 0], returns[:, 2])[0, 1]
    assert page.locator("#pairs tbody td").all_inner_texts()[:3] == [HOSTILE, "{{plotly}}", f"+{r:.3f}"]
    assert page.evaluate("report.correlogram.map((row, at) => row[at + 1])").count(round(r, 3)) == 1
    for chart in ("#correlogram .hm", "#entropy .js-line", "#discord .js-line"):
        assert page.locator(chart).count()
    assert_only_text(page)
