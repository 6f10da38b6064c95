import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from comove.base import threads

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which the repository may not hold."""
    folder = os.environ.get("COMOVE_DATA")
    if os.environ.get("CI") and SHARED.is_dir() and not (folder and Path(folder).is_dir()):
        pytest.fail(f"{SHARED} is there, but COMOVE_DATA does not name a folder of real data")
    if not folder:
        pytest.skip("COMOVE_DATA does not name the folder of real data")
    return Path(folder)


@pytest.fixture(autouse=True)
def restore_thread_count():
    count = threads.thread_count()
    yield
    threads.set_threads(count)


@pytest.fixture(scope="session")
def lacking():
    """Skips for want of a program. In CI, which installs them all, that is a failure."""
    return pytest.fail if os.environ.get("CI") else pytest.skip


@pytest.fixture(scope="module")
def browser(lacking):
    """For a module at most, since Playwright keeps this thread's event loop while it runs."""
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        lacking("the page tests need Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@contextmanager
def checked_page(browser, **device):
    """A page on which any script error, dialog or outside request fails the test."""
    faults = []

    def check_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "file:", "data:", "blob:")):
            faults.append(request.url)

    with browser.new_context(**{"viewport": {"width": 1440, "height": 900}} | device) as context:
        context.set_default_timeout(60_000)
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("dialog", lambda dialog: faults.append(dialog.message))
        context.on("request", check_request)
        yield context.new_page()
    assert not faults


@pytest.fixture
def page(browser):
    with checked_page(browser) as opened:
        yield opened
