"""Parses the log and the progress output of FFmpeg and ffprobe."""

import re
from collections import deque
from enum import Enum

_ERROR = re.compile(r"\[(error|fatal|panic)\]")
_NETWORK = re.compile(r"\[(http|tcp) @|Server returned|Connection (refused|reset|timed out)")
_DECODE_ERROR = re.compile(
    r"Error while decoding stream|Error submitting packet|Decoding error|Error decoding subtitles"
)
_TAIL_LINES = 40
_LINE_LENGTH = 400


class LogFlag(Enum):
    """A condition that FFmpeg reports only in its log."""

    RESIZED = re.compile(r"Changing video frame properties|Reconfiguring filter graph .* video")
    AUDIO_CHANGED = re.compile(r"Changing audio frame properties")
    ESTIMATED_DURATION = re.compile(r"Estimating duration from bitrate")
    TRUNCATED = re.compile(r"ended prematurely|partial file|Truncating packet")
    CORRUPT = re.compile(r"corrupt decoded frame|error while decoding|Invalid NAL|tex damaged")
    ENCRYPTED = re.compile(r"DRM protected|[Ee]ncrypted stream")
    TOO_MANY_PIXELS = re.compile(r"exceeds specified max pixel count|Picture size \d{5,}x\d+ is")
    TOO_MANY_TRACKS = re.compile(r"exceeds max_streams")
    INACCESSIBLE = re.compile(r"No such file or directory|Stale file handle|Permission denied")
    IO_ERROR = re.compile(r"Input/output error")


class Log:
    """The last lines of a log, and the flags and error counts of all of it."""

    def __init__(self) -> None:
        self.errors = 0
        self.lost_packets = 0  # Unlike errors, only of tracks that FFmpeg was asked to decode.
        self.flags: set[LogFlag] = set()
        self.lost_connection = False
        self._tail: deque[str] = deque(maxlen=_TAIL_LINES)

    def add(self, line: str) -> None:
        line = line[:_LINE_LENGTH]
        self._tail.append(line)
        self.flags.update(flag for flag in LogFlag if flag.value.search(line))
        self.lost_packets += bool(_DECODE_ERROR.search(line))
        if _NETWORK.search(line):
            self.lost_connection |= bool(_ERROR.search(line)) or "HTTP error" in line
        elif _ERROR.search(line) and not LogFlag.TRUNCATED.value.search(line):
            self.errors += 1

    @property
    def shows_damage(self) -> bool:
        return self.errors > 0 or LogFlag.CORRUPT in self.flags

    def __str__(self) -> str:
        return "\n".join(self._tail)


class Progress:
    """Parses `-progress`. Any value can be `N/A`, and `progress=end` does not mean success."""

    def __init__(self) -> None:
        self._highest = {"frame": 0, "out_time_us": 0, "total_size": 0}

    def add(self, line: str) -> bool:
        """Whether the line shows that the run has advanced."""
        key, _, value = line.partition("=")
        value = value.strip()
        if key not in self._highest or not re.fullmatch(r"[0-9]{1,18}", value):
            return False
        advanced = int(value) > self._highest[key]
        if advanced:
            self._highest[key] = int(value)
        return advanced

    @property
    def frames(self) -> int:
        return self._highest["frame"]

    @property
    def seconds(self) -> float:
        return self._highest["out_time_us"] / 1e6
