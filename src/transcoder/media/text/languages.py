"""Containers name a language by three letters. Playlists and browsers want the shortest tag."""

import re
from functools import cache

from babel import Locale, UnknownLocaleError
from babel.core import get_global

_TAG = re.compile(r"([a-z]{2,3})(?:-([a-z]{4}))?(?:-([a-z]{2}|[0-9]{3}))?")
_NO_LANGUAGE = ("und", "mul", "mis", "zxx")


def language_tag(code: str | None) -> str | None:
    """The BCP 47 tag for an ISO 639-2 code."""
    return (code and _shortest(code.lower())) or code


def parse_language(text: str) -> str | None:
    """The BCP 47 tag for `fr`, `fre`, `pt_BR` or `French`, or None if it names no language."""
    typed = text.strip().lower()
    if not (match := _TAG.fullmatch(typed.replace("_", "-"))):
        return _by_english_name().get(typed)
    code = _shortest(match[1]) or match[1]
    if code in _NO_LANGUAGE or code not in Locale("en").languages:
        return _by_english_name().get(typed)
    return "-".join(filter(None, (code, (match[2] or "").title(), (match[3] or "").upper())))


def language_name(tag: str | None) -> str | None:
    """What its speakers call it, as in `Français` and `Português (Brasil)`."""
    if not (tag := tag and parse_language(tag)):
        return None
    code, *rest = tag.split("-")
    try:
        locale = Locale.parse(tag, sep="-")
    except UnknownLocaleError:
        locale = Locale("en")
    name = locale.languages.get(code) or locale.get_language_name() or code
    details = [locale.scripts.get(each) or locale.territories.get(each) or each for each in rest]
    return name[0].title() + name[1:] + (f" ({', '.join(details)})" if details else "")


def _shortest(code: str) -> str | None:
    # CLDR would replace Tagalog by Filipino, which has no two-letter code.
    alias = "tl" if code == "tgl" else get_global("language_aliases").get(code, "")
    return alias if len(alias) == 2 else None


@cache
def _by_english_name() -> dict[str, str]:
    names = Locale("en").languages.items()
    return {n.lower(): code.replace("_", "-") for code, n in names if code not in _NO_LANGUAGE}
