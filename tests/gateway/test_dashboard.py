import re
import threading
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from comove_services.gateway import feed
from comove_services.protocol import messages
from tests.conftest import checked_page
from tests.gateway.conftest import CONFIG, HOSTILE, LONG, STOCKS, Gateway
from tests.gateway.pages import PHONE, assert_fits_and_scrolls, assert_only_text, card, chart, go

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def tab(browser):
    """One for the tests of the market, since loading the chart library takes longer than most of them."""
    with checked_page(browser) as page:
        yield page


def second(text):
    return int(np.datetime64(text, "s").astype(int))


def open_alert(page, market, **query):
    alert = market.get("alerts", **query)[-1]
    go(page, market, f"alert/{alert['id']}")
    page.locator(".heading .badge", has_text=alert["type"].replace(".", " ")).wait_for()
    return alert


def test_an_old_pair_alert_shows_its_break(market, tab):
    go(tab, market, "alerts", type="pair.broken", q="s01 ~ s02")
    card(tab, "Every alert").locator(".row").last.click()
    drawn, alert = chart(card(tab, "The two streams")), market.get("alerts", type="pair.broken")[-1]
    assert tab.url.endswith(f"#/alert/{alert['id']}")
    at, (values, *_, r) = alert["ts"] // 1000, drawn["data"]
    assert list(map(second, values["x"])) == list(range(at - 80, at + 41))
    assert second(drawn["layout"]["shapes"][0]["x0"]) == at
    assert r["y"][list(map(second, r["x"])).index(at)] == pytest.approx(alert["correlation"], abs=1e-5)
    assert r["y"][0] > 0.95 and abs(r["y"][-1]) < 0.5
    assert all(re.fullmatch(r"[\d,]+(\.\d{1,2})?", text) for text in values["text"])


def test_a_discord_shows_its_whole_shape_under_its_whole_name(market, tab):
    open_alert(tab, market, type="discord")
    [line] = chart(card(tab, "Values"))["data"]
    start = list(map(second, line["x"])).index(401)
    assert line["y"][start : start + 15] == np.linspace(40, 160, 15).tolist()
    assert tab.inner_text("h1") == LONG[1]
    expect(card(tab, "Changed most").locator(".row").first).to_contain_text(LONG[1])


def test_an_entropy_fall_names_all_that_joined(market, tab):
    alert = open_alert(tab, market, type="entropy.fall")
    assert alert["clusters"][0]["size"] < len(STOCKS)
    expect(card(tab, "Clusters").locator(".names a")).to_have_text(STOCKS)


def test_a_lagged_pair_shows_its_lag_and_a_spread_alert_its_spread(market, tab):
    open_alert(tab, market, monitor="lagged")
    expect(card(tab, "The two streams")).to_contain_text("follower follows leader by 3 steps")
    *_, follower, leader, r = chart(card(tab, "The two streams"))["data"]
    assert second(follower["x"][20]) == second(leader["x"][20]) - 3
    assert r["y"][-1] == pytest.approx(1)
    alert = open_alert(tab, market, type="spread.diverged")
    z = chart(card(tab, "The two streams"))["data"][-1]
    assert z["y"][list(map(second, z["x"])).index(alert["ts"] // 1000)] == pytest.approx(alert["z"], abs=1e-4)


@pytest.mark.parametrize("kind", ["discord", "entropy.fall", "spread.diverged"])
def test_a_digest_leads_to_its_alert(market, tab, kind):
    alert = market.get("alerts", type=kind, limit=10_000)[-1]
    digest = [each for each in market.get("digests") if kind in each["counts"]][-1]
    go(tab, market, f"digest/{digest['id']}")
    if sum(digest["counts"].values()) > 1:
        card(tab, "Alerts").locator(f"[href$='{alert['id']}']").click()
    tab.wait_for_url(f"**/alert/{alert['id']}")


def test_a_search_finds_a_stream_and_a_pasted_pair(market, tab):
    go(tab, market, "")
    tab.fill("#search", "S02")
    tab.press("#search", "Enter")
    expect(card(tab, "Cluster").locator(".names a")).to_have_count(30)
    expect(card(tab, "Alerts")).to_contain_text("s02")
    expect(card(tab, "Open pairs")).to_contain_text("s02")
    card(tab, "Streams").get_by_text("s02").click()
    assert chart(card(tab, "Values"))["data"][0]["y"][:9] == market.values[:9, 2].tolist()
    tab.fill("#search", "s02 ~ s01")
    tab.press("#search", "Enter")
    expect(card(tab, "This pair's alerts")).to_contain_text("pair broken")


def test_from_an_incident_to_what_changed_and_what_moved_with_it(market, tab):
    go(tab, market, "")
    card(tab, "Incidents").locator(".row", has_text="critical").first.click()
    assert chart(card(tab, "Streams most involved"))["layout"]["shapes"]
    card(tab, "Changed most").get_by_text("Look further").click()
    tab.get_by_label("From").fill("1970-01-01T00:01")
    tab.get_by_label("To (").fill("1970-01-01T00:02")
    tab.get_by_label("What moved with").fill("s01")
    tab.get_by_role("button", name="Show", exact=True).click()
    expect(card(tab, "Moved with it").locator(".row").first).to_contain_text("s02")
    assert tab.url.endswith("#/changes?from=60000&to=120000&stream=s01")


def test_an_address_that_leads_nowhere_says_so(market, tab):
    for address, words in (
        ("incident/gone", "no such incident"),
        ("constructor", "no such page"),
        ("alert/%", "no such alert"),
    ):
        go(tab, market, address)
        expect(tab.locator("main")).to_contain_text(words)


def test_on_a_phone(market, browser):
    with checked_page(browser, **PHONE) as page:
        go(page, market, "alerts", type="discord")
        card(page, "Every alert").locator(".row").last.tap()
        chart(card(page, "Values"))
        expect(card(page, "Values").locator(".plot")).to_be_in_viewport()
        card(page, "Moved with it").locator(".row").first.wait_for()
        assert_fits_and_scrolls(page, card(page, "Values"))


@pytest.mark.parametrize("gateway", ["secret"], indirect=True)
def test_a_wrong_token_gets_a_message_and_names_stay_text(gateway, page):
    go(page, gateway, "pair", a=HOSTILE, b="plain")
    for wrong, words in ("guess", "That token is wrong."), ("\u201csecret\u201d", "curly quote"):
        page.fill("#token", wrong)
        page.press("#token", "Enter")
        expect(page.locator("#refusal")).to_contain_text(words)
    page.reload()
    page.fill("#token", "secret ")
    page.press("#token", "Enter")
    expect(page.locator(".legend")).to_contain_text(HOSTILE)
    assert_only_text(page)
    go(page, gateway, "")
    for title in "Latest alerts", "Open pairs", "Clusters of m":
        expect(card(page, title)).to_contain_text(HOSTILE)
    expect(card(page, "Watch list")).to_contain_text("plain ~ other")
    assert_only_text(page)


def burst(first, count, time=None):
    for number in range(first, first + count):
        alert = messages.PairAlert(
            f"{number:06}", "pair.formed", "m", time or 1000 * number, "a", f"b{number}", 1.0, False
        )
        yield messages.PAIR_ALERTS, 0, None, messages.encode(alert)


def test_a_burst_hides_no_older_alert_and_moves_no_row(gateway, page):
    gateway.take(burst(1000, 300))
    go(page, gateway, "alerts")
    rows = card(page, "Every alert").locator(".row")
    rows.nth(30).focus()
    focused, place = rows.nth(30).inner_text(), rows.nth(30).bounding_box()
    gateway.take(burst(10_000, 20_000, time=5_000_000))
    expect(page.get_by_text("Show new").first).to_be_visible()
    assert (page.locator(":focus").inner_text(), page.locator(":focus").bounding_box()) == (focused, place)
    page.keyboard.press("Tab")
    assert page.locator(":focus").inner_text() == rows.nth(31).inner_text()
    page.get_by_text("Show new").first.click()
    page.get_by_text("Skip to an earlier time").click()
    for count in 100, 200, 351:
        expect(rows).to_have_count(count)
        if count < 351:
            card(page, "Every alert").get_by_text("Show more").click()
    expect(rows.last).to_contain_text(HOSTILE)


def test_a_list_that_is_scrolled_keeps_its_place(gateway, page):
    gateway.take(burst(1000, 60))
    go(page, gateway, "alerts")
    row = card(page, "Every alert").locator(".row").nth(40)
    row.scroll_into_view_if_needed()
    before = row.inner_text(), row.bounding_box()
    gateway.take(burst(2000, 5))
    page.get_by_text("Show new").first.wait_for()
    assert (row.inner_text(), row.bounding_box()) == before


def test_a_hundred_thousand_pairs_put_little_on_the_page(gateway, page):
    pairs = (
        messages.OpenPair(1, "m", 0, f"s{n // 10}", f"t{n // 100}.{n % 10}", 0.9 + n / 2e6) for n in range(100_000)
    )
    gateway.take((messages.PAIRS, 0, messages.encode(("m", pair.a, pair.b)), messages.encode(pair)) for pair in pairs)
    go(page, gateway, "pairs")
    expect(card(page, "Open pairs")).to_contain_text("100,001")
    page.locator(".rings circle").first.wait_for()
    assert page.locator("*").count() < 6000
    page.get_by_label("Names with").fill("s9876 t987.3")
    page.keyboard.press("Enter")
    expect(card(page, "Open pairs").locator(".row")).to_have_text([re.compile("s9876 ~ t987.3")])


def test_six_tabs_stay_live_and_trouble_is_announced(page, monkeypatch):
    monkeypatch.setattr(feed, "_QUIET_SECONDS", 10**6)
    gateway, resume = Gateway(), threading.Event()
    page.context.route("**/plotly.js", lambda route: route.fulfill(content_type="text/javascript"))  # No chart here.
    tabs = [page, *(page.context.new_page() for _ in range(6))]
    for each in tabs:
        go(each, gateway, "alerts")
    gateway.take(burst(1000, 1))
    for each in tabs:
        expect(each.locator("main")).to_contain_text("b1000")
        expect(each.locator("#state")).to_have_text("live")
    for each in tabs[1:]:
        each.close()

    monkeypatch.setattr(feed, "_QUIET_SECONDS", 0)
    expect(page.locator("#warning")).to_contain_text("No tick has been read for")
    gateway.loop.call_soon_threadsafe(resume.wait)
    expect(page.locator("#warning")).to_contain_text("The gateway does not answer")
    resume.set()

    go(page, gateway, "pairs")
    expect(card(page, "Clusters of m")).to_contain_text("and 1 other")
    gateway.close()
    renamed = Gateway(CONFIG.replace('"m"', '"renamed"'), port=urlsplit(gateway.url).port)
    expect(card(page, "Clusters of renamed")).to_contain_text("and 1 other")
    renamed.close()
