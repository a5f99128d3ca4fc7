"""Durations and sizes as people type them, in settings and flags."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

_NUMBER = r"(?:[0-9][0-9_]{0,30}(?:\.[0-9]{1,30})?|\.[0-9]{1,30})"
_SIZE = re.compile(rf"({_NUMBER})\s*(?:([kmgtp])(i?))?(?:b|bytes?)?", re.IGNORECASE)
_TERM = re.compile(rf"({_NUMBER})\s*([a-zA-Z]+)\s*")
_SECONDS = {
    name: Decimal(seconds)
    for names, seconds in {
        "ms millisecond milliseconds": "0.001",
        "s sec secs second seconds": "1",
        "m min mins minute minutes": "60",
        "h hr hrs hour hours": "3600",
        "d day days": "86400",
        "w week weeks": "604800",
        "y year years": "31536000",
    }.items()
    for name in names.split()
}


@dataclass(frozen=True)
class Quantity:
    name: str
    # The number of seconds or bytes. Other text comes back as it is, for the caller to judge.
    plain: Callable[[str], str]
    accepted: str


def _plain_seconds(text: str) -> str:
    terms = _TERM.findall(text)
    # `6M` could mean months, and as minutes it would delete files early.
    is_known = all(unit.lower() in _SECONDS and unit != "M" for _, unit in terms)
    if not (terms and is_known) or _TERM.sub("", text):
        return text
    seconds = sum((Decimal(number) * _SECONDS[unit.lower()] for number, unit in terms), Decimal())
    return f"{seconds.normalize():f}"


def _plain_bytes(text: str) -> str:
    if not (size := _SIZE.fullmatch(text)):
        return text
    power = " kmgtp".index((size[2] or " ").lower())
    return str(round(Decimal(size[1]) * (1024 if size[3] else 1000) ** power))


DURATION = Quantity(
    "duration", _plain_seconds, "Give seconds, or use ms, s, m, h, d, w or y, as in 30d or 1h30m."
)
SIZE = Quantity(
    "size", _plain_bytes, "Give bytes, or use kB, MB, GB, TB, KiB, MiB, GiB or TiB, as in 1.5GB."
)


def quantity_of(name: str) -> Quantity | None:
    """By the last word of a setting's name, or a flag's."""
    return {"seconds": DURATION, "delay": DURATION, "bytes": SIZE}.get(re.split("[-_]", name)[-1])
