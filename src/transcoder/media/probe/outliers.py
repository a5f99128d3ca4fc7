"""Distinguishes outlier timestamps, caused by damage, from a pause in a recording."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from transcoder.media.probe.packets import ANY_TIME, JUMP_SECONDS, MAX_PAUSE_SECONDS, Run
from transcoder.media.streams import TimeRange

_MIN_PACKETS = 10  # With fewer in the largest cluster, gaps are normal, as in a slide show.
_MIN_VALID_SECONDS = 10  # Damage displaces a packet or a fragment, which is shorter than this.


@dataclass
class _Cluster:
    """Runs that lie close together in time, from any of the tracks."""

    start: float
    end: float
    packets: int = 0
    positions: dict[int, list[int]] = field(default_factory=dict)  # Run indices, by track.


def valid_range(tracks: Sequence[Sequence[Run]]) -> TimeRange:
    """The times that belong to the recording, given each track's runs in their stored order."""
    clusters = _clusters(tracks)
    main = max(range(len(clusters)), key=lambda at: clusters[at].packets, default=None)
    if main is None or clusters[main].packets < _MIN_PACKETS:
        return ANY_TIME
    *_, first = _connected(clusters[main::-1])
    *_, last = _connected(clusters[main:])
    return TimeRange(first.start, last.end)


def _clusters(tracks: Sequence[Sequence[Run]]) -> list[_Cluster]:
    runs = [(run, track, at) for track, own in enumerate(tracks) for at, run in enumerate(own)]
    clusters: list[_Cluster] = []
    for run, track, at in sorted(runs, key=lambda each: each[0].start):
        if not clusters or run.start > clusters[-1].end + JUMP_SECONDS:
            clusters.append(_Cluster(run.start, run.end))
        cluster = clusters[-1]
        cluster.end = max(cluster.end, run.end)
        cluster.packets += run.packets
        cluster.positions.setdefault(track, []).append(at)
    return clusters


def _connected(outwards: Sequence[_Cluster]) -> Iterator[_Cluster]:
    """The first cluster, and each further one that plausibly belongs to the same recording."""
    last = main = outwards[0]
    yield main
    for cluster, further in zip_longest(outwards[1:], outwards[2:]):
        is_long = cluster.end - cluster.start >= _MIN_VALID_SECONDS
        continues = further is not None and _are_near(cluster, further)
        in_order = _are_in_order(main, cluster) and _are_in_order(last, cluster)
        if in_order and (_are_near(last, cluster) or is_long or continues):
            last = cluster
            yield cluster


def _are_near(*pair: _Cluster) -> bool:
    earlier, later = sorted(pair, key=lambda each: each.start)
    return later.start - earlier.end <= MAX_PAUSE_SECONDS and _are_in_order(*pair)


def _are_in_order(*pair: _Cluster) -> bool:
    """Whether each track stores the earlier cluster first. If not, one of them is an outlier."""
    earlier, later = sorted(pair, key=lambda each: each.start)
    shared = earlier.positions.keys() & later.positions.keys()
    return all(max(earlier.positions[track]) < min(later.positions[track]) for track in shared)
