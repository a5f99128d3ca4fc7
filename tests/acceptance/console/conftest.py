import subprocess
import sys

import pytest

from tests.acceptance.console.visitor import AXE, CONSOLE, Visitor, chromium, find_chromium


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
    """Gives a new visitor. Their browser may log no error, and call no other host."""
    visitors = []

    def visit(url, **options):
        visitors.append(Visitor(browser, url, **options))
        return visitors[-1]

    yield visit
    for visitor in visitors:
        visitor.context.close()
    for visitor in visitors:
        assert visitor.errors == []
        assert visitor.foreign_requests() == []
