"""The `from` and `to` of a list or a report."""

import re
from datetime import UTC, date, datetime, timedelta

from msgspec import Struct

from transcoder.domain.errors import Refused

_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_OFFSET_WITHOUT_PLUS = re.compile(r"(?<=\d) (?=\d\d:?\d\d$)")


class Period(Struct, frozen=True):
    start: datetime | None = None
    end: datetime | None = None  # The first moment that is not in it.

    @property
    def days(self) -> tuple[date | None, date | None]:
        """The first and the last day that it touches, in UTC."""
        last = self.end and self.end - timedelta(microseconds=1)
        return self.start and self.start.date(), last and last.date()


def parse_period(start: str | None, end: str | None) -> Period:
    """Each is a day or a time. A day is included whole, and UTC is assumed."""
    period = Period(_moment(start, "from", 0), _moment(end, "to", 1))
    if period.start and period.end and period.start >= period.end:
        raise Refused("invalid_request", "`from` must be before `to`.")
    return period


def _moment(text: str | None, name: str, days_later: int) -> datetime | None:
    if text is None:
        return None
    given = text.strip().upper()
    if "T" in given:  # A plus sign that is not escaped in a URL arrives as a space.
        given = _OFFSET_WITHOUT_PLUS.sub("+", given)
    try:
        moment = datetime.fromisoformat(given) if _DAY.match(given) else None
    except ValueError:
        moment = None
    if moment is None or not 1900 <= moment.year < 9999:
        raise Refused(
            "invalid_request",
            f"`{name}` must be a day like 2026-01-31, or a time like 2026-01-31T09:00:00Z.",
        )
    moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return moment + timedelta(days_later) if _DAY.fullmatch(given) else moment
