import pytest

from tests.support.browser import chromium


@pytest.fixture(scope="module")
def browser():
    """Closed after each file of tests, since Playwright keeps an event loop in their thread."""
    with chromium() as running:
        yield running
