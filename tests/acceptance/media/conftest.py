# Building the console also installs the hls.js that it pins.
from tests.acceptance.console.conftest import browser, built_console

__all__ = ["browser", "built_console"]
