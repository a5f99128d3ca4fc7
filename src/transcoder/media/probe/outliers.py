"""Tells timestamps that damage has thrown far off from a pause in a recording."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from transcoder.media.probe.packets import ANY_TIME, LEAP_SECONDS, LONGEST_PAUSE_SECONDS, Run
from transcoder.media.streams import TimeRange

_FEWEST_PACKETS = 10  # With fewer in its longest stretch, leaps are a file's nature: a slide show.
_REAL_SECONDS = 10  # Damage moves a packet, a cluster or a fragment. What lasts longer is real.


@dataclass
class _Island:
    """Runs that lie close together in time, from any of the tracks."""

    start: float
    end: float
    packets: int = 0
    places: dict[int, list[int]] = field(default_factory=dict)  # Each track's runs, by position.


def believed(tracks: Sequence[Sequence[Run]]) -> TimeRange:
    """The times that belong to the recording, given each track's runs in their stored order."""
    islands = _islands(tracks)
    main = max(range(len(islands)), key=lambda at: islands[at].packets, default=None)
    if main is None or islands[main].packets < _FEWEST_PACKETS:
        return ANY_TIME
    *_, first = _reached(islands[main::-1])
    *_, last = _reached(islands[main:])
    return TimeRange(first.start, last.end)


def _islands(tracks: Sequence[Sequence[Run]]) -> list[_Island]:
    runs = [(run, track, at) for track, own in enumerate(tracks) for at, run in enumerate(own)]
    islands: list[_Island] = []
    for run, track, at in sorted(runs, key=lambda each: each[0].start):
        if not islands or run.start > islands[-1].end + LEAP_SECONDS:
            islands.append(_Island(run.start, run.end))
        island = islands[-1]
        island.end = max(island.end, run.end)
        island.packets += run.packets
        island.places.setdefault(track, []).append(at)
    return islands


def _reached(outwards: Sequence[_Island]) -> Iterator[_Island]:
    """The first, and each further one that the clock could really have come to or from."""
    last = main = outwards[0]
    yield main
    for island, further in zip_longest(outwards[1:], outwards[2:]):
        lasts = island.end - island.start >= _REAL_SECONDS
        goes_on = further is not None and _are_near(island, further)
        in_order = _are_in_order(main, island) and _are_in_order(last, island)
        if in_order and (_are_near(last, island) or lasts or goes_on):
            last = island
            yield island


def _are_near(*pair: _Island) -> bool:
    earlier, later = sorted(pair, key=lambda each: each.start)
    return later.start - earlier.end <= LONGEST_PAUSE_SECONDS and _are_in_order(*pair)


def _are_in_order(*pair: _Island) -> bool:
    """Whether each track stores the earlier one first. A clock that comes back never left."""
    earlier, later = sorted(pair, key=lambda each: each.start)
    shared = earlier.places.keys() & later.places.keys()
    return all(max(earlier.places[track]) < min(later.places[track]) for track in shared)
