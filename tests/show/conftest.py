import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.requiring import require


@pytest.fixture(scope="module")
def browser():
    path = require(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser, request):
    """1280 × 720, unless the test's parameter says otherwise. No error and no network are allowed."""
    page, surprises = browser.new_page(**getattr(request, "param", {})), []
    page.set_default_timeout(10_000)
    page.on("pageerror", lambda error: surprises.append(error))
    page.on("request", lambda x: x.url.startswith(("file:", "about:")) or surprises.append(x))
    yield page
    page.close()
    assert not surprises
