"""Reads a user's still image. This process handles only its raw pixels."""

import re
import shlex
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

from anyio.to_thread import run_sync
from PIL import Image

from transcoder.concurrency.python_child import python_command, python_variables
from transcoder.domain.errors import AttemptFailed
from transcoder.media.errors import BadImage
from transcoder.media.ffmpeg.log import Log
from transcoder.media.ffmpeg.run import Runner

_SIZE = re.compile(r"(\d{1,9}) (\d{1,9})")


async def read_rgba(runner: Runner, path: Path, max_pixels: int) -> Image.Image:
    """As upright sRGB with alpha. Of an animation, the first frame. Raises `BadImage`."""
    assert runner.directory is not None
    raw, answer, log = runner.directory / f"{uuid4().hex}.rgba", "", Log()

    def read(line: str) -> bool:
        nonlocal answer
        answer = line
        return False

    command = [*await python_command(__package__), str(path), str(raw), str(max_pixels)]
    runner = replace(runner, variables=python_variables(), readable=(path,))
    if await runner.run_briefly(command, read, log) or not answer:
        runner.record(shlex.join(command), str(log))
        raise AttemptFailed("encoder_failed", "The image decoder stopped with an error.")
    if not (size := _SIZE.fullmatch(answer)):
        raise BadImage(answer)
    return await run_sync(_load, raw, int(size[1]), int(size[2]), max_pixels)


def _load(raw: Path, width: int, height: int, max_pixels: int) -> Image.Image:
    if not 0 < 4 * width * height == raw.stat().st_size <= 4 * max_pixels:
        raise AttemptFailed("output_invalid", "The decoded image has the wrong size.")
    image = Image.frombytes("RGBA", (width, height), raw.read_bytes())
    raw.unlink()
    return image
