"""Bakes programs into the image: python install_programs.py FOLDER NAME...

Of the project's files it has only `catalogue.py` and `conda.py`, which seldom change.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from transcoder.embedded.catalogue import CATALOGUE

# FFmpeg loads OpenVINO's plug-ins only for its neural-network filters.
_UNUSED_FOLDERS = ("include", "man", "share/man", "share/gir-*", "share/locale", "lib/openvino-*")


def install(name: str, prefix: Path, downloads: str) -> None:
    spec = f"{CATALOGUE[name].package} {CATALOGUE[name].wanted}"
    command = [sys.executable, "-m", "transcoder.embedded.conda"]
    subprocess.run(
        [*command, "conda-forge", spec, prefix, downloads], stdout=subprocess.DEVNULL, check=True
    )
    for folder in [folder for pattern in _UNUSED_FOLDERS for folder in prefix.glob(pattern)]:
        shutil.rmtree(folder)
    for static_library in prefix.glob("lib/**/*.a"):
        static_library.unlink()


if __name__ == "__main__":
    root = Path(sys.argv[1])
    root.mkdir()
    # One download folder for all: a file that two prefixes share is then one file with two links.
    with tempfile.TemporaryDirectory() as downloads:
        for name in sys.argv[2:]:
            install(name, root / name, downloads)
        for texts in Path(downloads).glob("packages/*/info/licenses"):  # No prefix gets these.
            target = root / "licenses" / texts.parents[1].name
            shutil.copytree(texts, target, copy_function=shutil.copyfile)  # Some have mode 666.
