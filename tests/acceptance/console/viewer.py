"""A person at the player, with a real mouse and keyboard, in Chromium or Firefox."""

import json

from tests.support.service import until

# The middle of the first such element that a click would reach.
_POINT = """(selector, text) => {
    for (const element of document.querySelectorAll(selector)) {
        if (!`${element.ariaLabel} ${element.textContent}`.includes(text)) continue;
        element.scrollIntoView({block: "nearest"});
        const {x, y, width, height} = element.getBoundingClientRect();
        const point = [x + width / 2, y + height / 2];
        if (width && element.contains(document.elementFromPoint(...point))) return point;
    }
}"""
_VIDEO = "document.querySelector('video')"
_PLAYER = "video?.ui?.getControls().getLocalPlayer()"


class Viewer:
    def __init__(self, page):
        self.page = page

    def evaluate(self, expression):
        """`video` is the page's video element, and `player` its Shaka Player."""
        return self.page.evaluate(f"((video, player = {_PLAYER}) => {expression})({_VIDEO})")

    def wait_for(self, condition):
        until(lambda: self.evaluate(f"Boolean(video && ({condition}))"), condition)

    def wait_until_loaded(self):
        self.wait_for("video.readyState >= 2 && !video.seeking && player.isFullyLoaded()")

    def can_see(self, text):
        until(lambda: text in self.page.evaluate("document.body.innerText"), repr(text))

    def point_at(self, selector, text=""):
        def find():
            return self.page.evaluate(f"({_POINT})({json.dumps(selector)}, {json.dumps(text)})")

        self.page.mouse.move(*(point := until(find, f"{selector} {text}")))
        return point

    def click(self, selector, text=""):
        self.page.mouse.click(*self.point_at(selector, text))

    def press(self, key):
        self.page.keyboard.press(key)

    def play(self):
        self.wait_until_loaded()
        self.click(".shaka-play-button")
        self.wait_for("video.currentTime > 0")

    def choose(self, menu, entry):
        """`menu` is Subtitles, or a line of the settings menu."""
        if menu == "Subtitles":
            self.click(".shaka-caption-button")
        else:
            self.click(".shaka-overflow-menu-button")
            self.click(".shaka-overflow-menu > button", menu)
        self.click(".shaka-settings-menu button, .shaka-sub-menu button", entry)

    def subtitle_menu(self):
        entries = "document.querySelectorAll('.shaka-text-languages [role=menuitemradio]')"
        return [
            name
            for name in self.evaluate(f"[...{entries}].map(e => e.textContent)")
            if name != "Off"
        ]

    def sees_it_stop(self, reason):
        self.wait_for(f"document.querySelector('[role=alert]')?.innerText.includes({reason!r})")
        self.wait_for("video.readyState === 0")
