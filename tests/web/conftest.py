import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from dev import BROWSERS

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

expect.set_options(timeout=45_000)


# Not for the session: while Playwright is open it holds this thread's event loop, which other tests need.
@pytest.fixture(scope="module")
def browser():
    named = os.environ.get("PLACELOG_CHROMIUM")
    program = next(filter(None, map(shutil.which, [named] if named else BROWSERS)), None)
    if program is None:
        fault = f"PLACELOG_CHROMIUM names {named}, which cannot be run" if named else "Chromium is not on PATH"
        pytest.fail(f"{fault}. Install it (Debian: apt-get install chromium) or set PLACELOG_CHROMIUM.", pytrace=False)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def page(browser, site):
    """Every test also fails on a console error, or a request beyond `page.origins`.

    A test that expects requests to fail lists their statuses or causes in `page.failures`.
    """
    with browser.new_context(base_url=site.url, viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.origins, page.failures, page.requested, errors = [site.url], [], [], []
        page.on("console", lambda message: message.type in ("error", "warning") and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda request: page.requested.append(request.url))
        yield page

    def expected(error):
        return error.startswith("Failed to load resource") and any(str(one) in error for one in page.failures)

    assert [error for error in errors if not expected(error) and "willReadFrequently" not in error] == []
    assert [url for url in page.requested if not url.startswith(tuple(f"{one}/" for one in page.origins))] == []
