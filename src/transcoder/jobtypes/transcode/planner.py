"""Plans a job. A pure function of what was found and what was asked for."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TypeVar

from msgspec.structs import replace

from transcoder.domain.errors import JobFailed
from transcoder.jobtypes.transcode import payload as wishes
from transcoder.jobtypes.transcode.copying import can_copy_picture, can_copy_sound
from transcoder.jobtypes.transcode.payload import TranscodePayload, Trim
from transcoder.jobtypes.transcode.recipe import (
    Glimpse,
    Ladder,
    Lessons,
    Movie,
    Recipe,
    Rendition,
    Storyboard,
)
from transcoder.media.codecs.audio import FORMATS, AudioEncoding, audio_encoding
from transcoder.media.codecs.video import SHORTEST_SIDE, SOFTWARE, Codec, VideoEncoding, rung_cap
from transcoder.media.geometry import box, displayed, fills, fit
from transcoder.media.streams import Size, Source, VideoTrack
from transcoder.media.text import chapters
from transcoder.media.timeline import FrameGrid, Timeline, make_timeline

T = TypeVar("T")

TEXT_SUBTITLES = (
    *("subrip", "srt", "ass", "ssa", "mov_text", "webvtt", "text", "microdvd", "subviewer", "sami"),
    "eia_608",
)
_KEYFRAME_SECONDS = 8
_MOST_THUMBNAILS = 10_000
_LARGEST_SHEET = 32_000_000  # Pixels. Browsers and decoders refuse much more.
_PREVIEW_RATES = {"webp": 15, "gif": 12.5, "mp4": 30}
_MOST_SQUEEZES = 4
_LEAST_BITS_PER_PIXEL = 0.002  # Under this an encoder cannot hold its rate, let alone a video.


def plan(
    source: Source,
    payload: TranscodePayload,
    lessons: Lessons = Lessons(),  # noqa: B008 (it is frozen)
    hardware: Mapping[str, str] | None = None,
) -> Recipe:
    """`hardware` names an encoder for each codec that has one."""
    trim = payload.trim or Trim()
    timeline = make_timeline(source, trim.start, trim.end)
    draft = _Draft(_audible(source, timeline), timeline, payload, lessons, hardware or {})
    first_refusal = None
    for wish in payload.outputs or ():
        try:
            draft.add(wish)
        except _CannotGive as refusal:
            if not payload.preset:
                raise JobFailed(refusal.code, refusal.reason) from None
            first_refusal = first_refusal or refusal
            draft.warnings.append(f"{refusal.reason} It was left out.")
    if first_refusal and not draft.names:
        raise JobFailed(first_refusal.code, first_refusal.reason)
    return draft.finish()


class _CannotGive(JobFailed):
    """The source has nothing to make this output from."""


def _audible(source: Source, timeline: Timeline) -> Source:
    """Without the audio tracks that a trim has left nothing of."""
    start, end = timeline.origin, timeline.origin + timeline.seconds
    audios = tuple(s for s in source.audios if s.span.end > start and s.span.start < end)
    return replace(source, audios=audios) if source.video or audios else source


@dataclass
class _Draft:
    source: Source
    timeline: Timeline
    payload: TranscodePayload
    lessons: Lessons
    hardware: Mapping[str, str]
    names: list[str] = field(default_factory=list)
    renditions: list[Rendition] = field(default_factory=list)
    mixes: list[AudioEncoding] = field(default_factory=list)
    movies: list[Movie] = field(default_factory=list)
    ladder: Ladder | None = None
    storyboards: list[Storyboard] = field(default_factory=list)
    glimpses: list[Glimpse] = field(default_factory=list)
    subtitles: str | None = None
    warnings: list[str] = field(default_factory=list)

    def add(self, wish: wishes.AnyWish) -> None:
        name = wish.name or wish.kind
        match wish:
            case wishes.Video():
                self._video(name, wish)
            case wishes.Hls():
                self._hls(name, wish)
            case wishes.Audio():
                self._audio(name, wish)
            case wishes.Poster():
                self._poster(name, wish)
            case wishes.Sprites():
                self._sprites(name, wish)
            case wishes.Preview():
                self._preview(name, wish)
            case wishes.Subtitles():
                self._subtitles(name)
        self.names.append(name)

    def finish(self) -> Recipe:
        others = [] if self.ladder else self.source.audios[1:]
        left_out = [
            f"Audio track {s.track.index} ({s.track.language}) was left out." for s in others
        ]
        if not any(wish.kind == "subtitles" for wish in self.payload.outputs or ()):
            left_out += self._subtitles_left_out()
        kept = chapters.within(self.source.chapters, self.timeline.origin, self.timeline.seconds)
        lacking = [movie.name for movie in self.movies if not movie.has_chapters]
        lacking += [self.ladder.name] if self.ladder else []
        if kept:
            left_out += [
                f"The chapters were left out of {name}, which cannot hold them." for name in lacking
            ]
        return Recipe(
            source=self.source
            if self.ladder
            else replace(self.source, audios=self.source.audios[:1]),
            timeline=self.timeline,
            names=tuple(self.names),
            renditions=tuple(self.renditions),
            mixes=tuple(self.mixes),
            movies=tuple(self.movies),
            ladder=self.ladder,
            storyboards=tuple(self.storyboards),
            glimpses=tuple(self.glimpses),
            subtitles=self.subtitles,
            loudness=self.payload.loudness,
            lessons=self.lessons,
            chapters=tuple(kept),
            warnings=(*self.source.warnings, *self.warnings, *left_out),
        )

    def _subtitles_left_out(self) -> Iterator[str]:
        if self.source.subtitles:
            yield "The subtitles were left out: no `subtitles` output was asked for."
        if self.source.video and self.source.video.track.captions:
            encoded = {
                m.name: self.renditions[m.rendition] for m in self.movies if m.rendition is not None
            }
            lacking = [
                name for name, rendition in encoded.items() if not rendition.encoding.captions
            ]
            for name in (*lacking, *([self.ladder.name] if self.ladder else ())):
                yield f"The closed captions were left out of {name}. A `subtitles` output has them."

    def _video(self, name: str, wish: wishes.Video) -> None:
        source, container = self.source, wish.container or "mp4"
        budget = self._budget(name, wish.max_bytes)
        mix = rendition = None
        if source.audios:
            mix = audio_encoding(source.audios[0].track, "opus" if container == "webm" else "aac")
            if budget is not None:
                share = budget // 6 if source.video else budget
                mix = replace(mix, bit_rate=min(mix.bit_rate, max(share, 16_000 * mix.channels)))
                budget -= mix.bit_rate
        if source.video:
            track = source.video.track
            size = self._size(name, wish.codec, fit(track, box(track, wish.resolution)))
            grid = self.timeline.grid.capped(wish.max_frame_rate)
            least = max(_LEAST_BITS_PER_PIXEL * size.area * float(grid.rate), 4000)
            if budget is not None and budget < least:
                raise self._too_small(name, wish.max_bytes)
            # Encoders refuse a huge ceiling, so it is brought down to one just out of reach.
            unreached = min(20 * rung_cap(size, grid.rate, wish.codec, wish.quality), 1e8)
            caps = [min(cap, int(unreached)) for cap in (budget, wish.max_bitrate) if cap]
            encoding = replace(
                self._encoding(wish, wish.keep_hdr and bool(track.hdr)),
                max_bit_rate=min(caps, default=None),
                keyframe_interval=max(1, min(round(_KEYFRAME_SECONDS * grid.rate.exact), 300)),
            )
            # Each frame holds two bytes of the captions, so none may be dropped.
            keeps_frames = grid.rate.exact >= source.video.stored_rate
            if track.captions and wish.codec == "h264" and keeps_frames:
                encoding = replace(encoding, encoder=SOFTWARE["h264"], captions=True)
            rendition = Rendition(size=size, grid=grid, encoding=encoding)
        elif budget is not None and budget < 0:
            raise self._too_small(name, wish.max_bytes)
        may_copy = container == "mp4" and self._may_copy and name not in self.lessons.squeezes
        may_copy &= not wish.max_bytes or source.bytes <= wish.max_bytes
        copies_picture = bool(
            may_copy and rendition and can_copy_picture(source, self.timeline, rendition)
        )
        copies_sound = bool(may_copy and mix and self._copies(mix))
        self.movies.append(
            Movie(
                name=name,
                kind="video",
                extension=container,
                content_type=f"{'video' if source.video else 'audio'}/{container}",
                rendition=None if copies_picture else _shared(self.renditions, rendition),
                mix=None if copies_sound else _shared(self.mixes, mix),
                copies_picture=copies_picture,
                copies_sound=copies_sound,
                max_bytes=wish.max_bytes,
                has_chapters=True,
            )
        )

    def _budget(self, name: str, max_bytes: int | None) -> int | None:
        """Bits a second for both tracks, after the container's index and one rate buffer."""
        if max_bytes is None:
            return None
        squeezes, seconds = self.lessons.squeezes.get(name, ()), self.timeline.seconds
        if len(squeezes) > _MOST_SQUEEZES:
            raise self._too_small(name, max_bytes)
        index = 1500 + 200 * seconds + (12 * self.timeline.grid.frames if self.source.video else 0)
        return int(8 * (max_bytes - index) * math.prod(squeezes) / (seconds * 1.02 + 0.5))

    def _too_small(self, name: str, max_bytes: int | None) -> JobFailed:
        return JobFailed(
            "max_bytes_too_small",
            f"The output {name} cannot hold {self.timeline.seconds:.1f} s in {max_bytes:,} bytes. "
            "Allow more, or ask for a lower resolution.",
        )

    def _audio(self, name: str, wish: wishes.Audio) -> None:
        if not self.source.audios:
            raise _CannotGive("no_audio", f"The output {name} needs sound, and the file has none.")
        mix, format = (
            audio_encoding(self.source.audios[0].track, wish.codec, wish.bitrate),
            FORMATS[wish.codec],
        )
        copies = self._may_copy and not wish.bitrate and self._copies(mix)
        fit_comments = len(self.source.chapters) < chapters.MOST_IN_COMMENTS
        self.movies.append(
            Movie(
                name=name,
                kind="audio",
                extension=format.extension,
                content_type=format.content_type,
                mix=None if copies else _shared(self.mixes, mix),
                copies_sound=copies,
                has_chapters=wish.codec in ("aac", "mp3") or (wish.codec != "wav" and fit_comments),
            )
        )

    def _hls(self, name: str, wish: wishes.Hls) -> None:
        video, grid = self.source.video, self.timeline.grid
        grid = grid.capped(wish.max_frame_rate) if video else grid
        frames = max(1, round(wish.segment_seconds * grid.rate.exact))
        if video:
            frames_for = {r: box(video.track, r) for r in sorted(set(wish.resolutions))}
            rungs = [frame for frame in frames_for.values() if fills(video.track, frame)]
            sizes = [fit(video.track, frame) for frame in rungs or [*frames_for.values()][:1]]
            for size in dict.fromkeys([self._size(name, wish.codec, size) for size in sizes]):
                encoding = replace(
                    self._encoding(wish),
                    max_bit_rate=rung_cap(size, grid.rate, wish.codec, wish.quality),
                    keyframe_interval=frames,
                    segmented=True,
                )
                self.renditions.append(
                    Rendition(size=size, grid=grid, encoding=encoding, folder=str(size))
                )
        mixes = (audio_encoding(s.track, "aac", audio=n) for n, s in enumerate(self.source.audios))
        self.ladder = Ladder(name=name, grid=grid, segment_frames=frames, mixes=tuple(mixes))

    def _poster(self, name: str, wish: wishes.Poster) -> None:
        track, grid = self._track(name), self.timeline.grid
        first = None if wish.at is None else self._frame_at(name, grid, wish.at)
        size = fit(track, box(track, wish.resolution))
        self.glimpses.append(
            Glimpse(name=name, kind="poster", format=wish.format, size=size, grid=grid, first=first)
        )

    def _preview(self, name: str, wish: wishes.Preview) -> None:
        track, grid = self._track(name), self.timeline.grid.capped(_PREVIEW_RATES[wish.format])
        frames = min(max(1, round(wish.seconds * grid.rate.exact)), grid.frames)
        first = (
            (grid.frames - frames) // 4 if wish.at is None else self._frame_at(name, grid, wish.at)
        )
        self.glimpses.append(
            Glimpse(
                name=name,
                kind="preview",
                format=wish.format,
                size=fit(track, box(track, wish.resolution)),
                grid=grid,
                first=first,
                frames=min(frames, grid.frames - first),
            )
        )

    def _sprites(self, name: str, wish: wishes.Sprites) -> None:
        track, grid = self._track(name), self.timeline.grid
        usual = max(min(math.ceil(grid.seconds / 100), 10), math.ceil(grid.seconds / 1000))
        every = max(1, round((wish.interval or usual) * grid.rate.exact))
        if grid.frames > every * _MOST_THUMBNAILS:
            every = math.ceil(grid.frames / _MOST_THUMBNAILS)
            self.warnings.append(f"The output {name} was thinned to {_MOST_THUMBNAILS} thumbnails.")
        width, height = displayed(track)
        tallest = min(math.ceil(wish.width * height / width) + 2, 2 * wish.width)
        size = fit(track, Size(wish.width, tallest))
        rows = min(wish.rows, _LARGEST_SHEET // (size.area * wish.columns))
        self.storyboards.append(
            Storyboard(name=name, size=size, every=every, columns=wish.columns, rows=rows)
        )

    def _subtitles(self, name: str) -> None:
        tracks = self.source.subtitles
        text = tuple(t for t in tracks if t.codec in TEXT_SUBTITLES and t.decodable)
        self.warnings += [
            f"Subtitle track {track.index} was left out: {track.codec} is not a text format."
            for track in tracks
            if track not in text
        ]
        self.source = replace(self.source, subtitles=text)
        has_captions = self.source.video and self.source.video.track.captions
        self.subtitles = name if text or has_captions else None

    def _track(self, name: str) -> VideoTrack:
        if not self.source.video:
            raise _CannotGive("no_video", f"The output {name} needs video, and the file has none.")
        return self.source.video.track

    def _frame_at(self, name: str, grid: FrameGrid, at: float) -> int:
        if at > self.timeline.seconds + 0.001:
            raise _CannotGive(
                "time_out_of_range",
                f"The output {name} is asked for at {at:g} s, but the video ends at "
                f"{self.timeline.seconds:.2f} s.",
            )
        return min(
            math.floor((Fraction(at) + Fraction(1, 2000)) * grid.rate.exact), grid.frames - 1
        )

    def _size(self, name: str, codec: Codec, size: Size) -> Size:
        if min(size.width, size.height) < SHORTEST_SIDE[codec]:
            raise _CannotGive(
                "picture_too_small",
                f"The output {name} would be {size}, and {codec} needs "
                f"{SHORTEST_SIDE[codec]} pixels a side.",
            )
        return size

    def _encoding(self, wish: wishes.Video | wishes.Hls, keep_hdr: bool = False) -> VideoEncoding:
        speed = self.payload.speed or "balanced"
        software = self.lessons.software or keep_hdr or speed == "small"
        return VideoEncoding(
            codec=wish.codec,
            encoder=(None if software else self.hardware.get(wish.codec)) or SOFTWARE[wish.codec],
            speed=speed,
            quality=wish.quality,
            keyframe_interval=1,
            keep_hdr=keep_hdr,
        )

    @property
    def _may_copy(self) -> bool:
        return not (self.lessons.no_copy or self.timeline.trimmed or self.source.has_outliers)

    def _copies(self, mix: AudioEncoding) -> bool:
        return self.payload.loudness is None and can_copy_sound(self.source, self.timeline, mix)


def _shared(items: list[T], item: T | None) -> int | None:
    """Its place in `items`, so that two outputs that need the same encode share it."""
    if item is None:
        return None
    if item not in items:
        items.append(item)
    return items.index(item)
