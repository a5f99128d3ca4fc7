"""The programs that can be found or installed, and their version requirements."""

import re
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Program:
    title: str
    command: str
    package: str
    """Its name on conda-forge."""
    wanted: str = ""
    """The versions and builds to install, as in a conda match spec."""
    version_argument: str = "--version"
    version_pattern: str
    oldest: tuple[int, ...] = ()
    oldest_pattern: str | None = None
    """Where to read the number that is compared with `oldest`, if not in the version."""
    built_with: str = ""
    companions: tuple[str, ...] = ()
    """Commands that must be in the same directory."""
    folders: tuple[str, ...] = ()
    """Where packagers put it, off the PATH. Patterns, from the root."""
    refuses_root: bool = False
    keeps_major: bool = False
    """Its data opens only in the major version that wrote it."""
    is_data: bool = False
    """Only conda-forge's build is accepted, since its data files are what is needed."""

    def spec(self, major: int | None = None) -> str:
        return f"{self.package} {self.wanted if major is None else f'{major}.*'}".strip()

    def version_in(self, banner: str) -> str | None:
        match = re.search(self.version_pattern, banner)
        return match[1] if match else None

    def meets_requirements(self, banner: str) -> bool:
        match = re.search(self.oldest_pattern or self.version_pattern, banner)
        return match is not None and numbers(match[1]) >= self.oldest and self.built_with in banner


def numbers(text: str) -> tuple[int, ...]:
    return tuple(int(digits) for digits in re.findall(r"\d+", text))


CATALOGUE: Mapping[str, Program] = {
    "ffmpeg": Program(
        title="FFmpeg",
        command="ffmpeg",
        package="ffmpeg",
        wanted=">=7.1,<10 gpl*",
        version_argument="-version",
        version_pattern=r"ff\w+ version (\S+)",
        # This is FFmpeg 5.1. Builds from git have no release number, but their libraries do.
        oldest=(59, 27),
        oldest_pattern=r"libavformat +(\d+\. *\d+)",
        built_with="--enable-libx264",
        companions=("ffprobe",),
    ),
    "postgres": Program(
        title="Postgres",
        command="postgres",
        package="postgresql",
        wanted=">=16,<19",
        version_pattern=r"\(PostgreSQL\) (\d\S*)",
        oldest=(14,),
        companions=("initdb",),
        folders=(
            "usr/lib/postgresql/*/bin",
            "usr/pgsql-*/bin",
            "usr/libexec/postgresql*",
            "opt/homebrew/opt/postgresql@*/bin",
            "usr/local/opt/postgresql@*/bin",
        ),
        refuses_root=True,
        keeps_major=True,
    ),
    "redis-server": Program(
        title="Redis",
        command="redis-server",
        package="redis-server",
        wanted=">=7,<9",
        version_pattern=r"v=(\d\S*)",
        oldest=(6, 2),
    ),
    "tesseract": Program(
        title="Tesseract",
        command="tesseract",
        package="tesseract",
        wanted=">=5,<6",
        version_pattern=r"tesseract v?(\d\S*)",
        oldest=(5,),
    ),
    "tessdata": Program(
        title="Tesseract language data",
        command="tesseract",
        package="tesseract",
        wanted=">=5,<6",
        version_pattern=r"tesseract v?(\d\S*)",
        is_data=True,
    ),
}
