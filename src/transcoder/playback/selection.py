"""What a link's limits leave of a job. Manifests and the check of each path both read this."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from transcoder.domain.links import NO_LIMITS, Limits
from transcoder.domain.segments import IndexedTrack
from transcoder.playback import dash, hls
from transcoder.playback.published import OutputInfo, Published

_TEXT_KINDS = ("subtitles", "transcript", "chapters")
_ROUNDING = 0.001
# An audio segment starts within an AAC frame of its video segment. So small an overlap with a clip
# does not count.
_AUDIO_OFFSET = 0.1


class Clip(NamedTuple):
    """A link's range, widened to whole segments. Seconds on the job's timeline."""

    start: float
    end: float


class Selection:
    def __init__(self, published: Published, limits: Limits) -> None:
        self.published, self.limits = published, limits
        self.stream = published.stream
        self.names_stream = limits.names(published.stream_output or "", "hls")
        self.clip = _clip(published.index, limits) if limits.has_range else None
        self.outputs = [each for each in published.outputs if self._opens_output(each)]
        # Subtitles are part of the stream. If the link does not open a track's file as it is, the
        # track is listed at a path in the stream's folder. This maps that path to the file's.
        self.subtitle_files: dict[str, str] = {}
        self.index = list(self._tracks()) if self.names_stream else []
        self._by_folder = {f"{each.track.stream}/{each.track.name}": each for each in self.index}
        self.manifests = hls.playlists(self.index, published.complete)
        if self.manifests:
            render = partial(dash.manifest, self.index, published.complete, self._thumbnails())
            self.manifests[f"{self.stream}/{dash.MANIFEST}"] = render

    @property
    def is_whole_stream(self) -> bool:
        return not self.limits.has_range and self.limits.max_resolution is None

    @property
    def seconds(self) -> float | None:
        """How long what it opens plays for."""
        if main := main_track(self.index):
            return sum(main.seconds)
        return next((each.duration_seconds for each in self.of_kind("video", "audio")), None)

    def opens(self, path: str) -> bool:
        if self.limits == NO_LIMITS:
            return True
        if self.is_in_stream(path):
            return self.names_stream and (
                self.is_whole_stream
                or _has_file(self._by_folder.get(path.rpartition("/")[0]), path)
                or path in self.manifests
                or path in self.subtitle_files
            )
        output = self.published.owner(path)
        # An output's other files, such as sprite sheets, cannot be cut to a range.
        return output in self.outputs and (not self.limits.has_range or path == output.path)

    def is_in_stream(self, path: str) -> bool:
        return self.stream is not None and path.startswith(f"{self.stream}/")

    def of_kind(self, *kinds: str) -> list[OutputInfo]:
        return [each for each in self.outputs if each.kind in kinds and each.path]

    def tracks(self, kind: str) -> list[IndexedTrack]:
        return [each for each in self.index if each.track.kind == kind]

    def _thumbnails(self) -> OutputInfo | dash.Frames | None:
        if self.clip is None and (sheets := dash.sprite_sheets(self.outputs)):
            return sheets
        if not any(each.kind == "sprites" for each in self.published.outputs):
            return None
        end = self.clip.end if self.clip else self.seconds or 0
        return dash.Frames(self.limits.start or 0, min(self.limits.end or end, end))

    def _opens_output(self, output: OutputInfo) -> bool:
        """What is not known to be within a limit is outside it."""
        limits = self.limits
        is_text = output.kind in _TEXT_KINDS
        if not limits.names(output.name, output.kind):
            return False
        if not (is_text or self._is_audio(output) or limits.fits(*output.size)):
            return False
        if not limits.has_range:
            return True
        if output.kind == "poster":
            return output.at is not None and limits.covers(output.at)
        if output.kind == "sprites":  # Its storyboard then points at frames of the stream.
            return self.clip is not None and self.names_stream
        return self.clip is not None and is_text and output.is_webvtt

    def _is_audio(self, output: OutputInfo) -> bool:
        return output.kind == "audio" or output.content_type.startswith("audio/")

    def _tracks(self) -> Iterator[IndexedTrack]:
        index, limits = self.published.index, self.limits
        videos = [each.track for each in index if each.track.kind == "video"]
        too_large = [each for each in videos if not limits.fits(each.width, each.height)]
        if (videos and too_large == videos) or (limits.has_range and self.clip is None):
            return
        for each in index:
            if each.track.kind == "subtitles":
                yield self._subtitles(each)
            elif each.track not in too_large:
                yield _cut(each, self.clip) if self.clip else each

    def _subtitles(self, indexed: IndexedTrack) -> IndexedTrack:
        track, clip = indexed.track, self.clip
        path = f"{track.stream}/{track.name}.vtt"
        self.subtitle_files[path] = track.path
        is_inside = self.is_in_stream(track.path)
        if not (self.is_whole_stream if is_inside else clip is None and self.opens(track.path)):
            track = replace(track, path=path)
        if clip is None:
            return replace(indexed, track=track)
        seconds = clip.end - clip.start
        if not indexed.seconds:
            return IndexedTrack(replace(track, seconds=seconds, target_duration=math.ceil(seconds)))
        # These segments are longer than the video's, so the first and the last are shortened.
        cut = _cut(indexed, clip)
        times = [clip.start, *accumulate(cut.seconds[:-1], initial=cut.start), clip.end]
        del times[1]
        durations = [end - start for start, end in pairwise(times)]
        return IndexedTrack(replace(track, seconds=seconds), durations, first=cut.first)


def main_track(index: Sequence[IndexedTrack]) -> IndexedTrack | None:
    """The track whose segments set the stream's times: video, if there is any."""
    of_kinds = (each for kind in ("video", "audio") for each in index if each.track.kind == kind)
    return next(of_kinds, None)


def _clip(index: Sequence[IndexedTrack], limits: Limits) -> Clip | None:
    """None if there is no stream, or the range starts after it."""
    if (main := main_track(index)) is None:
        return None
    times = [0.0, *accumulate(main.seconds)]
    first = bisect_right(times, (limits.start or 0) + _ROUNDING) - 1
    if first == len(main.seconds):
        return None
    stop = bisect_left(times, (limits.end or math.inf) - _ROUNDING)
    return Clip(times[first], times[min(max(stop, first + 1), len(main.seconds))])


def _cut(indexed: IndexedTrack, clip: Clip) -> IndexedTrack:
    times = [0.0, *accumulate(indexed.seconds)]
    first = min(bisect_right(times, clip.start + _AUDIO_OFFSET), len(indexed.seconds)) - 1
    stop = max(bisect_left(times, clip.end - _AUDIO_OFFSET), first + 1)
    seconds, sizes = indexed.seconds[first:stop], indexed.sizes[first:stop]
    return replace(indexed, seconds=seconds, sizes=sizes, first=first, start=times[first])


def _has_file(indexed: IndexedTrack | None, path: str) -> bool:
    if indexed is None:
        return False
    if (number := indexed.track.segment_number(path)) is None:
        return path == indexed.track.init_path
    return 0 <= number - indexed.first < len(indexed.seconds)
