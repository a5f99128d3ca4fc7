"""A link: who may watch which part of a job, and until when."""

from datetime import datetime
from uuid import UUID

from msgspec import Struct

KIND = "kind:"


class Limits(Struct, frozen=True, kw_only=True):
    """What a link opens. None means no limit."""

    outputs: tuple[str, ...] | None = None
    max_resolution: int | None = None
    start: float | None = None  # Seconds on the job's timeline.
    end: float | None = None

    @property
    def has_range(self) -> bool:
        return bool(self.start) or self.end is not None

    def names(self, name: str, kind: str) -> bool:
        """`subtitles` also stands for `subtitles.1`, and `kind:poster` for every poster."""
        spellings = {name, name.partition(".")[0], f"{KIND}{kind}"}
        return self.outputs is None or not spellings.isdisjoint(self.outputs)

    def fits(self, width: int, height: int) -> bool:
        """A resolution is a 16:9 box, upright for portrait video, as in a job's payload."""
        if self.max_resolution is None:
            return True
        long, short = bounding_box(self.max_resolution)
        return 0 < min(width, height) <= short and max(width, height) <= long

    def covers(self, time: float) -> bool:
        return (self.start or 0) <= time and (self.end is None or time <= self.end)


NO_LIMITS = Limits()


def bounding_box(resolution: int) -> tuple[int, int]:
    """The long side and the short side."""
    return 2 * round(resolution * 8 / 9), resolution


class NewLink(Struct, frozen=True, kw_only=True):
    limits: Limits
    viewer: str | None
    is_listed: bool
    expires_at: datetime | None  # None if it lasts until it is revoked.


class StoredLink(NewLink, frozen=True, kw_only=True):
    id: UUID
    number: int  # Rises with each link; lists are paged by it.
    job_id: UUID
    created_at: datetime
    revoked_at: datetime | None

    @property
    def is_restricted(self) -> bool:
        return self.limits != NO_LIMITS or self.viewer is not None
