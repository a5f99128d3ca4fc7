"""Programs from the cache and the channel that the developer's settings name."""

import os
from pathlib import Path

from transcoder.embedded.places import default_cache_dir
from transcoder.embedded.programs import Programs


def cached_programs(**options):
    return Programs(
        Path(os.environ.get("TRANSCODER_CACHE_DIR") or default_cache_dir()),
        channel=os.environ.get("TRANSCODER_CONDA_CHANNEL") or "conda-forge",
        **options,
    )
