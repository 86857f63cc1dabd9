"""One headless Chromium for all page tests."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

TIMEOUT_MILLISECONDS = 120_000


@pytest.fixture(scope="package")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not installed")
    expect.set_options(timeout=TIMEOUT_MILLISECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def open_page(browser):
    """Open a file or URL. The test fails on a script error, a dialog or a request to another origin."""
    page, errors = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.set_default_timeout(TIMEOUT_MILLISECONDS)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda entry: "Content Security Policy" in entry.text and errors.append(entry.text))

    def open_page(location):
        url = location.as_uri() if isinstance(location, Path) else location
        page.route(
            lambda request_url: not request_url.startswith(url),
            lambda route: (errors.append(route.request.url), route.abort()),
        )
        page.goto(url)
        return page

    yield open_page
    page.close()
    assert not errors
