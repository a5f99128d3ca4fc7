"""`--watch`: decides when a file has stopped growing.

The tree is walked again and again, since a network share reports no other machine's writes.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from transcoder.cli.folders.scan import Source


@dataclass(slots=True)
class _Seen:
    version: object
    due: float


class Settling:
    """Hands out each version of a file once, when two looks `seconds` apart have found it."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._seen: dict[str, _Seen] = {}
        self._taken: set[str] = set()

    def take(self, sources: Iterable[Source], now: float) -> list[Source]:
        before, self._seen, ready = self._seen, {}, []
        for source in sources:
            version, seen = (source.subtitles, source.stamps), before.get(source.relative)
            if seen is None or seen.version != version:
                seen = _Seen(version, now + self._seconds)
            elif now >= seen.due and source.relative not in self._taken:
                seen.due = math.inf
                self._taken.add(source.relative)
                ready.append(source)
            self._seen[source.relative] = seen
        return ready

    def release(self, source: Source, again_at: float = math.inf) -> None:
        """Its conversion has ended, so its next version may be taken."""
        self._taken.discard(source.relative)
        if seen := self._seen.get(source.relative):
            seen.due = min(seen.due, again_at)
