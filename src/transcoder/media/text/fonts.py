"""Chooses a font for each character of burnt-in text. None comes from the machine."""

import io
import shutil
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pymupdf_fonts
from fontTools.ttLib import TTFont, TTLibError

from transcoder.domain.errors import AttemptFailed

# By pymupdf-fonts' names. FiraGO has Latin, Cyrillic, Greek, Arabic, Hebrew, Devanagari, Georgian
# and Thai. The Noto fonts add rarer letters, and symbols such as the note that marks a song.
_MAIN, _MAIN_STYLES = "figo", ("figbo", "figit", "figbi")
_FALLBACKS = ("notos", "symbol1", "symbol2", "math")
_SUFFIXES = (".ttf", ".otf", ".ttc", ".otc")


@dataclass(frozen=True, eq=False)
class Font:
    source: str | Path  # A name in pymupdf-fonts, or an operator's file.
    family: str
    characters: frozenset[int]
    line_height: float  # In ems. libass takes a font's size for this, and not for one em.


class MissingGlyphs(Exception):
    def __init__(self, characters: Iterable[str]) -> None:
        names = (f"U+{ord(c):04X} {unicodedata.name(c, '')}".strip() for c in characters)
        super().__init__(", ".join(names))


def main_font() -> Font:
    return _load(_MAIN)


def choose(text: str, extra: Path | None) -> dict[str, Font]:
    """The first font that has each visible character. `extra` is a folder of more fonts."""
    missing, chosen = [c for c in dict.fromkeys(text) if _is_visible(c)], dict[str, Font]()
    for source in _sources(extra):
        if not missing:
            break
        font = _load(source)
        chosen |= {c: font for c in missing if ord(c) in font.characters}
        missing = [c for c in missing if c not in chosen]
    if missing:
        raise MissingGlyphs(missing[:3])
    return chosen


def install(fonts: Iterable[Font], folder: Path) -> None:
    """Puts them, and every style of the main font, in a folder for libass to read.

    Beside it goes an empty configuration for fontconfig. A confined FFmpeg cannot keep fontconfig's
    cache, so each run would otherwise scan all of the machine's fonts.
    """
    folder.mkdir()
    folder.with_name("fonts.conf").write_text("<fontconfig/>")
    for at, source in enumerate({_MAIN, *_MAIN_STYLES, *(font.source for font in fonts)}):
        if isinstance(source, Path):
            shutil.copyfile(source, folder / f"{at}{source.suffix}")  # FFmpeg is confined.
        else:
            (folder / f"{at}.ttf").write_bytes(pymupdf_fonts.myfont(source))


def _is_visible(character: str) -> bool:
    is_selector = "VARIATION SELECTOR" in unicodedata.name(character, "")
    return not (character.isspace() or is_selector or unicodedata.category(character) == "Cf")


def _sources(extra: Path | None) -> Iterator[str | Path]:
    yield _MAIN
    if extra:
        yield from sorted(p for p in extra.resolve().rglob("*") if p.suffix.lower() in _SUFFIXES)
    yield from _FALLBACKS


@cache
def _load(source: str | Path) -> Font:
    file = source if isinstance(source, Path) else io.BytesIO(pymupdf_fonts.myfont(source))
    try:
        with TTFont(file, fontNumber=0, lazy=True) as font:
            height = font["OS/2"].usWinAscent + font["OS/2"].usWinDescent
            return Font(
                source=source,
                family=font["name"].getDebugName(1),
                characters=frozenset(font.getBestCmap() or ()),
                line_height=height / font["head"].unitsPerEm,
            )
    except (TTLibError, OSError, KeyError) as error:
        reason = f"The font {Path(source).name} in TRANSCODER_FONTS_DIR cannot be read."
        raise AttemptFailed("encoder_failed", reason) from error
