"""The default data and cache directories."""

import os
import sys
from pathlib import Path

import platformdirs

_NAME = "transcoder"


def default_data_dir() -> Path:
    if os.geteuid() != 0:
        return platformdirs.user_data_path(_NAME)
    if sys.platform == "linux":
        return Path("/var/lib", _NAME)
    return platformdirs.site_data_path(_NAME)


def default_cache_dir() -> Path:
    # Root's Postgres runs as another account, which cannot enter root's home.
    if os.geteuid() == 0:
        return platformdirs.site_cache_path(_NAME)
    return platformdirs.user_cache_path(_NAME)
