import subprocess
import sys

import pytest

from tests.acceptance.console.browser_user import AXE, CONSOLE, BrowserUser, chromium, find_chromium


@pytest.fixture(scope="session")
def built_console():
    scripts = [] if AXE.exists() else ["types"]  # Any script has the tools installed first.
    subprocess.run([sys.executable, CONSOLE / "build.py", *scripts], check=True)


@pytest.fixture(scope="module")  # No longer: Playwright's loop would break other modules' asyncio.
def browser(built_console):
    if find_chromium() is None:
        pytest.skip("there is no chromium on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Gives a new user. Their browser may log no error, and call no other host."""
    users = []

    def visit(url, **options):
        users.append(BrowserUser(browser, url, **options))
        return users[-1]

    yield visit
    for user in users:
        user.context.close()
    for user in users:
        assert user.unexpected_errors() == []
        assert user.foreign_requests() == []
