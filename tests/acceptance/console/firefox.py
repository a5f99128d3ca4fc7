"""Debian's Firefox over WebDriver BiDi. Playwright needs commands that an ESR release lacks."""

import itertools
import json
import os
import re
import shutil
import signal
from contextlib import contextmanager
from types import SimpleNamespace

from websockets.sync.client import connect

from tests.support.service import TIMEOUT, Process, until

_PREFERENCES = {
    "network.dns.disabled": True,  # Tests name no host, and Firefox would call Mozilla's.
    "network.proxy.type": 0,
    "media.autoplay.default": 0,
    "media.cubeb.force_mock_context": True,  # A machine that runs tests has no audio device.
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,  # Fewer processes.
}
_KEYS = {"Tab": "\ue004", "Enter": "\ue007", "Home": "\ue011"}


def find_firefox():
    return shutil.which("firefox-esr") or shutil.which("firefox")


@contextmanager
def firefox(profile):
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in _PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [find_firefox(), "--headless", "--profile", profile, "--remote-debugging-port=0"]
    process = Process(command, os.environ | {"HOME": str(profile)}, profile / "firefox.log")
    try:
        process.wait_for_log("WebDriver BiDi listening on")
        address = until(lambda: re.search(r"listening on (ws://\S+)\n", process.log))[1]
        options = {"proxy": None, "open_timeout": TIMEOUT, "ping_interval": None, "max_size": None}
        with connect(f"{address}/session", **options) as socket:
            yield Firefox(socket)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.popen.wait()


class Firefox:
    def __init__(self, socket):
        self._socket = socket
        self._ids = itertools.count()
        self.errors = []
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])

    def send(self, method, **parameters):
        number = next(self._ids)
        self._socket.send(json.dumps({"id": number, "method": method, "params": parameters}))
        while (message := json.loads(self._socket.recv(TIMEOUT))).get("id") != number:
            if message.get("params", {}).get("level") == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def new_page(self):
        return _Page(self)


class _Page:
    """A window with cookies and storage of its own, and the methods of Playwright's page that
    `Viewer` calls."""

    def __init__(self, browser):
        self._browser = browser
        self._user = browser.send("browser.createUserContext")["userContext"]
        window = browser.send("browsingContext.create", type="window", userContext=self._user)
        self._id = window["context"]
        self.mouse = SimpleNamespace(move=self._point, click=self._click)
        self.keyboard = SimpleNamespace(press=self._press)

    def _send(self, method, **parameters):
        return self._browser.send(method, context=self._id, **parameters)

    def goto(self, url):
        self._send("browsingContext.navigate", url=url, wait="complete")

    def reload(self):
        self._send("browsingContext.reload", wait="complete")

    def set_viewport_size(self, size):
        self._send("browsingContext.setViewport", viewport=size)

    def evaluate(self, expression):
        reply = self._browser.send(
            "script.evaluate",
            expression=f"(async () => JSON.stringify(await ({expression}) ?? null))()",
            target={"context": self._id},
            awaitPromise=True,
        )
        assert reply["type"] == "success", reply["exceptionDetails"]["text"]
        return json.loads(reply["result"]["value"])

    def _act(self, kind, *actions):
        self._send("input.performActions", actions=[{"type": kind, "id": kind, "actions": actions}])

    def _point(self, x, y, *then):
        self._act("pointer", {"type": "pointerMove", "x": round(x), "y": round(y)}, *then)

    def _click(self, x, y):
        self._point(x, y, *({"type": step, "button": 0} for step in ("pointerDown", "pointerUp")))

    def _press(self, key):
        value = _KEYS.get(key, key)
        self._act("key", *({"type": step, "value": value} for step in ("keyDown", "keyUp")))

    def close(self):
        self._browser.send("browser.removeUserContext", userContext=self._user)
