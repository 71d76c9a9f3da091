"""A real browser for the dashboard's tests: Chromium, or with TEST_BROWSER=firefox a stock Firefox."""

import asyncio
import os
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.paths import ROOT
from tests.support.system import optional_program
from tests.support.waiting import TIMEOUT_SECONDS

FIREFOX = os.environ.get("TEST_BROWSER") == "firefox"
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
AXE = ROOT / ".venv/js/node_modules/axe-core/axe.min.js"
WIDE = {"width": 1280, "height": 720}
PHONE = {"width": 375, "height": 700}

expect.set_options(timeout=TIMEOUT_SECONDS * 1000)


class Browser:
    """One browser process, which all tests share. Each page has cookies and storage of its own."""

    def __init__(self):
        program = optional_program("firefox-esr" if FIREFOX else "chromium")
        self._playwright = sync_playwright().start()
        if FIREFOX:
            self._browser = self._playwright.firefox.launch(channel="moz-firefox", executable_path=program)
        else:
            self._browser = self._playwright.chromium.launch(executable_path=program, args=QUIET)
        self._loop = asyncio.get_running_loop()
        # Playwright leaves its loop marked as running, and no other test could then start one.
        asyncio._set_running_loop(None)

    @contextmanager
    def _in_use(self):
        before = asyncio._get_running_loop()
        asyncio._set_running_loop(self._loop)
        try:
            yield
        finally:
            asyncio._set_running_loop(before)

    @contextmanager
    def page(self, url, token=None, **options):
        """Open a page of the server at `url`, signed in if there is a token. `options` are a Playwright context's.

        A script's error, or a request to anywhere else, fails the test.
        """
        with self._in_use(), self._browser.new_context(**{"viewport": WIDE, **options}) as context:
            page, faults = context.new_page(), []
            page.set_default_timeout(TIMEOUT_SECONDS * 1000)
            page.on("pageerror", lambda error: faults.append(error))
            page.on(
                "console",
                lambda said: "Content Security Policy" in said.text.replace("-", " ") and faults.append(said.text),
            )
            page.on("request", lambda sent: sent.url.startswith((url, "file:", "data:")) or faults.append(sent.url))
            page.goto(f"{url}/?token={token}" if token else url)
            yield page
        assert not faults, faults

    def close(self):
        with self._in_use():
            self._browser.close()
            self._playwright.stop()


def assert_accessible(page):
    """Fail if axe-core finds anything serious or critical in the page as it stands, in light or in dark."""
    if not AXE.exists():
        assert not os.environ.get("REQUIRE_EXTRAS"), "axe-core is missing"
        pytest.skip("axe-core is not installed; .ci/run installs it")
    page.wait_for_load_state()
    page.evaluate(f"() => {{ {AXE.read_text()} }}")
    found = page.evaluate(
        """async () => {
            const root = document.documentElement, before = root.dataset.theme ?? "", found = [];
            const colours = {runOnly: ["color-contrast", "link-in-text-block"]};
            for (const [theme, only] of [["light", {}], ["dark", colours]]) {
                root.dataset.theme = theme;
                const {violations} = await axe.run({resultTypes: ["violations"], preload: false, ...only});
                for (const {id, impact, nodes} of violations)
                    if (["serious", "critical"].includes(impact))
                        found.push(`${theme}: ${id}: ${nodes[0].html.slice(0, 200)}: ${nodes[0].failureSummary}`);
            }
            root.dataset.theme = before;
            return found;
        }"""
    )
    assert not found, "\n".join([page.url, *found])
