"""The page, served from this process, and headless Chromium."""

import os
import shutil
import threading
from contextlib import contextmanager

import pytest

from kgplugin.ui.server import PageServer

_PATIENCE = 60_000  # milliseconds, for a busy machine
_OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    found = (shutil.which(name) for name in ("chromium", "chromium-browser", "google-chrome"))
    if not (path := os.environ.get("KGPLUGIN_TEST_BROWSER") or next(filter(None, found), None)):
        give_up = pytest.fail if os.environ.get("KGPLUGIN_TEST_REQUIRE_BROWSER") else pytest.skip
        give_up("needs Chromium: install it, or set KGPLUGIN_TEST_BROWSER")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=_PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_OFFLINE)


@pytest.fixture
def serving():
    @contextmanager
    def serve(kg):
        server = PageServer(kg)
        thread = threading.Thread(target=server.run)
        thread.start()
        try:
            yield server
        finally:
            server.stop()
            thread.join()

    return serve


@pytest.fixture
def visiting(browser, serving):
    """Opens a view. No script may fail, and nothing may be asked of another address."""

    @contextmanager
    def visit(kg, view):
        faults = []
        with serving(kg) as server, browser.new_context(viewport={"width": 1280, "height": 720}) as context:
            page = context.new_page()
            page.set_default_timeout(_PATIENCE)
            page.on("pageerror", faults.append)
            page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
            page.on("request", lambda request: request.url.startswith(server.address) or faults.append(request.url))
            page.on("dialog", lambda dialog: dialog.accept())
            page.goto(f"{server.address}#{view}")
            yield page
        assert not faults

    return visit
