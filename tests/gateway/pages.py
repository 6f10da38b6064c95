"""Looking at a page as a user does."""

from urllib.parse import urlencode

PHONE = {"viewport": {"width": 390, "height": 800}, "is_mobile": True, "has_touch": True}


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def chart(region):
    """The traces and layout of its first chart, once that is drawn."""
    region.locator(".js-line, .hm").first.wait_for(state="attached")
    return region.locator(".plot").first.evaluate("({ data, layout }) => JSON.parse(JSON.stringify({ data, layout }))")


def go(page, gateway, address, **query):
    page.goto(f"{gateway.url}#/{address}{'?' * bool(query)}{urlencode(query)}")


def assert_only_text(page):
    assert page.locator("img, b, tspan[style*=bold]").count() == 0


def assert_fits_and_scrolls(page, region):
    """On a phone: nothing is wider than the screen, and a finger that starts on a chart scrolls the page."""
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]
    region.locator(".plot").first.scroll_into_view_if_needed()
    box, before = region.locator(".plot").first.bounding_box(), page.evaluate("scrollY")
    x, y = 200, box["y"] + 100
    session = page.context.new_cdp_session(page)
    for kind, points in ("Start", [y]), ("Move", [y - 30]), ("Move", [y - 80]), ("End", []):
        touches = [{"x": x, "y": at} for at in points]
        session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": touches})
    for _ in range(200):
        if page.evaluate("scrollY") > before:
            return
        page.wait_for_timeout(50)
    raise AssertionError("the chart kept the page from scrolling")
