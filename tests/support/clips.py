"""Makes the small clips that tests use, and reads results back."""

import json
import os
import shutil
import subprocess
from pathlib import Path


def _program(name):
    found = os.environ.get(f"TRANSCODER_{name.upper()}") or shutil.which(name)
    assert found, f"{name} is needed: put it on PATH or set TRANSCODER_{name.upper()}"
    return Path(found)


def ffmpeg():
    return _program("ffmpeg")


def ffprobe():
    return _program("ffprobe")


def run_ffmpeg(*arguments, stdin=None):
    """Run FFmpeg and return what it wrote to stdout. Strings are split at spaces; paths are not."""
    words = [w for a in arguments for w in (a.split() if isinstance(a, str) else [str(a)])]
    command = [ffmpeg(), "-y", "-v", "error", *([] if stdin else ["-nostdin"]), *words]
    done = subprocess.run(command, input=stdin, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout


def make_clip(path, seconds=2, size="320x180", rate=25, audio=True, options="", picture="testsrc2"):
    """A moving test pattern and a tone. It is MPEG-4 part 2, so a job must really encode it.

    `options` come last, and can choose other codecs or filters.
    """
    run_ffmpeg(
        f"-f lavfi -i {picture}{':' if '=' in picture else '='}s={size}:r={rate}:d={seconds}",
        f"-f lavfi -i sine=f=440:r=48000:d={seconds}" if audio else "",
        "" if Path(path).suffix in (".webm", ".gif") else "-c:v mpeg4 -q:v 5 -g 25",
        options,
        Path(path),
    )
    return Path(path)


def probe(path, *options):
    """ffprobe's report of the format and the streams."""
    command = [ffprobe(), "-v", "error", "-show_format", "-show_streams", "-of", "json", *options]
    return json.loads(subprocess.run([*command, path], capture_output=True, check=True).stdout)


def stream(path, kind, *options):
    """The one `video` or `audio` stream of a file, or None."""
    found = [s for s in probe(path, *options)["streams"] if s["codec_type"] == kind]
    assert len(found) <= 1
    return found[0] if found else None


def count_frames(path):
    """By decoding them."""
    return int(stream(path, "video", "-count_frames")["nb_read_frames"])
