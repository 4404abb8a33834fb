"""Real Chromium, on pages that are files."""

import shutil
from contextlib import contextmanager

from support.shell import require


@contextmanager
def chromium():
    """Yield a browser. Its headless shell has the same engine and no window, and takes half the time."""
    program = shutil.which("chromium-headless-shell") or "chromium"
    require(program)
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which(program), args=["--disable-gpu"])


@contextmanager
def tab(browser):
    """Yield a page. The test fails if a script does, if the policy blocks anything, or at any request."""
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 600}, offline=True) as context:
        context.set_default_timeout(20_000)
        page = context.new_page()
        page.faults = faults
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda message: faults.append(message.text))
        page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
        context.on("request", lambda request: is_a_board(request) or faults.append(request.url))
        yield page
    assert faults == []


def is_a_board(request):
    return request.is_navigation_request() and request.url.startswith("file:") and request.url.endswith("board.html")
