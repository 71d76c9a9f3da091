"""The browser's fixtures. Take `page`, or for another server or token, `with browser.page(url, token) as page`."""

from contextlib import closing

import pytest

from tests.support.browser import Browser


@pytest.fixture(scope="session")
def browser():
    with closing(Browser()) as browser:
        yield browser


@pytest.fixture
def page(browser, web):
    """The list of missions on the shared stack, signed in as the operator."""
    with browser.page(web.url, web.token) as page:
        yield page
