"""Puts SEI messages into H.264: captions, orientation and user data."""

import re
from pathlib import Path

from tests.support.clips import run_ffmpeg

_SLICE = re.compile(rb"(?=\x00\x00\x01[\x01\x21\x41\x61\x25\x45\x65])")
_RESUME_LOADING, _CLEAR_HIDDEN, _BOTTOM_ROW = b"\x14\x20", b"\x14\x2e", b"\x14\x70"
_SHOW, _ERASE = b"\x14\x2f", b"\x14\x2c"


def with_messages(raw, path, message, rate=25, options=""):
    """`message(n)` gives frame n's (type, payload) or None. `raw` must have no B-frames."""
    head, *slices = _SLICE.split(Path(raw).read_bytes())
    data = head + b"".join(_unit(message(n)) + each for n, each in enumerate(slices))
    run_ffmpeg(f"-r {rate} -f h264 -i - -c copy", options, Path(path), stdin=data)
    return Path(path)


def _unit(message):
    if message is None:
        return b""
    kind, payload = message
    body = re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", bytes([kind, len(payload)]) + payload + b"\x80")
    return b"\0\0\1\x06" + body + b"\0"


def orientation(anticlockwise):
    return 47, (round(anticlockwise / 360 * 65536) << 5 | 0b01001).to_bytes(3)


def user_data(text):
    return 5, b"0123456789abcdef" + text.encode()


def captions(*cues):
    """For `with_messages`: pop-on captions from (first frame, last frame, text)."""
    pairs = {}
    for shown, erased, text in cues:
        letters = [text[at : at + 2].encode().ljust(2, b"\0") for at in range(0, len(text), 2)]
        sequence = [_RESUME_LOADING, _CLEAR_HIDDEN, _BOTTOM_ROW, *letters, _SHOW]
        pairs |= dict(enumerate(sequence, shown + 1 - len(sequence))) | {erased: _ERASE}

    def message(frame):
        pair = bytes(b if b.bit_count() % 2 else b | 0x80 for b in pairs.get(frame, b"\0\0"))
        return 4, b"\xb5\0\x31GA94\x03\x41\xff\xfc" + pair + b"\xff"

    return message


def read_captions(path):
    """As SRT."""
    return run_ffmpeg(f"-f lavfi -i movie={path}[out0+subcc] -map 0:s -f srt -").decode()
