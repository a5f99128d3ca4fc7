"""Bakes programs into the image: python install_programs.py CACHE NAME..."""

import asyncio
import sys
from pathlib import Path

from transcoder.embedded.programs import Programs

if __name__ == "__main__":
    cache, *names = sys.argv[1:]
    asyncio.run(Programs(Path(cache)).ensure(*names))
