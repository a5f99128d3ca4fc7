"""Programs from the cache and the channel that the developer's settings name.

Run as a module, it prints the path of conda-forge's FFmpeg, after installing it if need be.
"""

import asyncio
import os
from pathlib import Path
from unittest.mock import patch

from transcoder.embedded.directories import default_cache_dir
from transcoder.embedded.programs import Programs


def cached_programs(**options):
    return Programs(
        Path(os.environ.get("TRANSCODER_CACHE_DIR") or default_cache_dir()),
        channel=os.environ.get("TRANSCODER_CONDA_CHANNEL") or "conda-forge",
        **options,
    )


def conda_ffmpeg():
    with patch.dict(os.environ, PATH=""):  # Hides the machine's.
        return asyncio.run(cached_programs().get("ffmpeg"))


if __name__ == "__main__":
    print(conda_ffmpeg())
