"""Probes an input once: its header, then its packets and a few frames."""

import dataclasses
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import anyio
from anyio.to_thread import run_sync
from msgspec.structs import replace

from transcoder.domain.errors import JobFailed
from transcoder.media import packets, pcm, promises, retiming, strays
from transcoder.media.cadence import (
    is_fair_sample,
    measure_picture,
    measure_sound,
    without_pulldown,
)
from transcoder.media.fields import Fields, find_fields
from transcoder.media.header import read_header, with_frames
from transcoder.media.log import Log, Sign
from transcoder.media.packets import ANY_TIME, Scan, Tally
from transcoder.media.promises import STREAMED
from transcoder.media.reading import Reader
from transcoder.media.silence import silent_tracks
from transcoder.media.source import Header, Picture, Retiming, Source, Span, Track, VideoTrack
from transcoder.media.together import together
from transcoder.media.toolchain import Toolchain
from transcoder.media.tracks import Choice, choose, encrypted, is_cover, not_media, rival_audios

# A seek lands where it is asked to, so both ends can be sampled.
SEEKABLE = ("mov", "matroska", "mpegts", "flv", "mxf", "avi", "wav", "w64", "aiff", "flac")

_SCAN_SECONDS = 30  # Up to this length, reading every packet costs no more than sampling.
_SCAN_BYTES = 64 << 20  # And up to this size, for a container without an index.
_HEAD_SECONDS = 12
_TAIL_SECONDS = 4
_RESIZABLE = ("h264", "hevc", "vp8", "vp9", "av1", "mpeg2video")
_LEAST_CONFIDENCE = 25
_UNKNOWN_COUNT = 1 << 30  # What a writer that cannot seek back leaves in an AVI.
_HEADER_ENTRIES = ("-show_format", "-show_streams", "-show_programs", "-show_chapters")
_FRAME_ENTRIES = (
    "frame=width,height,pix_fmt,sample_aspect_ratio,interlaced_frame,color_range,color_space,"
    "color_primaries,color_transfer"
)


@dataclass(frozen=True, kw_only=True)
class Limits:
    pixels: int
    seconds: float
    tracks: int
    probe_seconds: float


@dataclass
class _Survey:
    scan: Scan
    whole: bool = True
    log: Log = field(default_factory=Log)
    retiming: Retiming = field(default_factory=Retiming)


@dataclass(frozen=True, kw_only=True)
class Probe:
    reader: Reader
    toolchain: Toolchain
    limits: Limits
    head: bytes  # The file's first bytes.
    read: Callable[[int, int], Awaitable[bytes]]  # Any others, from a start to an end.
    scratch: Path
    size: int
    allow_partial: bool = False
    scan_all: bool = False
    trust_clock: bool = True  # Whether a long broadcast may be judged by its two ends.

    async def run(self) -> Source:
        header = await self._header()
        if _has_unread_track(header) and not self.reader.deep:
            deeper = dataclasses.replace(self, reader=dataclasses.replace(self.reader, deep=True))
            if await deeper._header() != header:
                return await deeper.run()
        if not self.reader.demuxer_options and (
            options := await pcm.options_to_read_on(self.reader, header, self.size, self.read)
        ):
            reader = dataclasses.replace(self.reader, demuxer_options=options)
            source = await dataclasses.replace(self, reader=reader, scan_all=True).run()
            return replace(source, container=header.container)
        empty: list[int] = []
        rivals = rival_audios(header, choose(header))
        report = self.scratch / "levels.log"
        silent = rivals and await silent_tracks(self.reader, rivals, self.size, report)
        while True:
            choice = choose(header, empty, silent)
            if choice.video:
                self.limit_pixels(choice.video)
            survey, video, fields = await self._look(header, choice)
            header, survey = await self._without_strays(header, choice, survey)
            counts = {index: tally.count for index, tally in survey.scan.tracks.items()}
            if not any(counts.values()):
                self._judge_length(header, survey)
                raise not_media()
            hollow = [track.index for track in _chosen(choice) if not counts.get(track.index)]
            if choice.video and counts.get(choice.video.index) == 1:
                hollow += [choice.video.index] if is_cover(choice.video, header) else []
            if not hollow:
                survey = await self._retimed(header, choice, survey)
                return await run_sync(self._describe, header, choice, survey, video, fields)
            self._judge_length(header, survey)
            empty += hollow

    async def _header(self) -> Header:
        async with self._in_time():
            report, finished = await self.reader.report(*_HEADER_ENTRIES)
        header, signs = read_header(report, self.toolchain.codecs), finished.log.signs
        if Sign.TOO_MANY_TRACKS in signs or header.tracks > self.limits.tracks:
            raise _too_large(f"The file has more than {self.limits.tracks} tracks.")
        if Sign.TOO_MANY_PIXELS in signs and not _has_other_use(header, self.limits.pixels):
            raise _too_large(f"The picture has more than {self.limits.pixels:,} pixels.")
        is_guess = header.confidence < _LEAST_CONFIDENCE and not self.reader.demuxer_options
        if finished.status or is_guess:
            raise not_media()
        if Sign.ENCRYPTED in signs and (header.videos or header.audios):
            raise encrypted((*header.videos, *header.audios)[0])
        if (
            Sign.GUESSED_LENGTH in signs
            or self.reader.demuxer_options
            or any(track.stated_packets >= _UNKNOWN_COUNT for track in header.videos)
        ):
            audios = tuple(replace(track, stated_seconds=None) for track in header.audios)
            return replace(header, seconds=None, audios=audios)
        if header.container not in STREAMED:
            self._limit_length(promises.shortest_reading(header))
        return header

    async def _look(
        self, header: Header, choice: Choice
    ) -> tuple[_Survey, VideoTrack | None, Fields | None]:
        survey, video, fields = _Survey(Scan()), None, None

        async def read_packets() -> None:
            nonlocal survey
            sample = await self._sample(header, choice)
            survey = sample or await self._scan(header, promises.stated_window(header))

        async def read_frames() -> None:
            nonlocal video
            video = choice.video and await self._decode_some(header, choice.video)

        async def read_fields() -> None:
            nonlocal fields
            seekable, path = header.container in (*SEEKABLE, "mpeg"), self.scratch / "fields.gray"
            if choice.video:
                fields = await find_fields(self.reader, header, choice.video, seekable, path)

        await together(read_packets, read_frames, read_fields)
        return survey, video, fields

    async def _sample(self, header: Header, choice: Choice) -> _Survey | None:
        """Both ends of a long file, if they bear its header out."""
        seconds = header.seconds or 0
        if self.scan_all or header.container not in SEEKABLE or seconds <= _SCAN_SECONDS:
            return None
        streamed = header.container in STREAMED
        if streamed and not (self.trust_clock and choice.video):
            return None
        if streamed and (self.size <= _SCAN_BYTES or seconds > self.limits.seconds):
            return None
        end, scan = promises.stated_end(header), Scan(promises.stated_window(header))
        # Matroska lists no frame count that would give away a busier middle.
        middles = (1 / 3, 2 / 3) if header.container == "matroska" and seconds > 120 else ()
        middle = "".join(
            f"{header.start + share * (end - header.start):.3f}%+2," for share in middles
        )
        intervals = f"%+{_HEAD_SECONDS},{middle}{end - _TAIL_SECONDS:.3f}%"
        finished = await self.reader.listing(
            packets.ENTRIES,
            scan.add,
            "-read_intervals",
            intervals,
            *packets.listing_options(header.container),
        )
        tallies = [scan.tracks[track.index] for track in _chosen(choice)]
        if finished.status or Sign.CUT_OFF in finished.log.signs or abs(scan.end - end) > 0.5:
            return None
        if any(tally.end < end - _TAIL_SECONDS or tally.count < 10 for tally in tallies):
            return None
        head_end = header.start + _HEAD_SECONDS
        if any(not tally.dts or tally.dts[0] > head_end - 2 for tally in tallies):
            return None
        if choice.video and not is_fair_sample(choice.video, tallies[0], head_end - 1):
            return None
        if streamed and any(tally.jumps > 1 for tally in tallies):
            return None
        # A reset or a damaged clock shows as a length that the bit rate cannot explain.
        expected = seconds * sum(tally.bytes for tally in tallies) / (_HEAD_SECONDS + _TAIL_SECONDS)
        if expected > (3 if streamed else 30) * self.size:
            return None
        return _Survey(scan, False, finished.log)

    async def _scan(self, header: Header, window: Span, repairs: Retiming | None = None) -> _Survey:
        scan = Scan(window, retiming.for_packets(repairs)) if repairs else Scan(window)
        finished = await self.reader.listing(
            packets.ENTRIES, scan.add, *packets.listing_options(header.container)
        )
        return _Survey(scan, True, finished.log, repairs or Retiming())

    async def _retimed(self, header: Header, choice: Choice, survey: _Survey) -> _Survey:
        """Scans again with the repairs that the timestamps need, if they need any."""
        tallies = [survey.scan.tracks[track.index] for track in _chosen(choice)]
        if choice.video and retiming.has_short_delays(header.container, tallies[0]):
            return await self._scan(header, ANY_TIME, Retiming(short_delays=True))
        resets = survey.whole and header.container not in STREAMED and _resets(header, tallies)
        if resets and (shifts := retiming.shifts_for(tallies)):
            return await self._scan(header, ANY_TIME, Retiming(shifts=shifts))
        return survey

    async def _without_strays(
        self, header: Header, choice: Choice, survey: _Survey
    ) -> tuple[Header, _Survey]:
        tallies = [survey.scan.tracks[track.index] for track in _chosen(choice)]
        if not survey.whole or _jumps(header, tallies) or promises.is_witness(header, survey.scan):
            return header, survey
        window = await run_sync(strays.believed, [tally.runs for tally in tallies])
        starts = [run.start for tally in tallies for run in tally.runs]
        if all(t.end <= window.end for t in tallies) and all(window.start <= s for s in starts):
            return header, survey
        if header.start < window.start - 1 or promises.stated_end(header) > window.end + 1:
            header = replace(header, seconds=None)  # It was worked out from a stray.
        main = [t.index for t in _chosen(choice)[:2] if survey.scan.tracks[t.index].count]
        survey = await self._scan(header, window)
        if not all(survey.scan.tracks[index].count for index in main):
            raise JobFailed("input_damaged", "The picture and the sound are timed far apart.")
        return header, survey

    async def _decode_some(self, header: Header, track: VideoTrack) -> VideoTrack | None:
        async def decode(*options: str) -> VideoTrack | None:
            report, _ = await self.reader.report(
                *("-select_streams", str(track.index), "-skip_loop_filter", "all"),
                *("-show_entries", f"{_FRAME_ENTRIES}:frame_side_data", *options),
            )
            return with_frames(track, report)

        intervals = ["%+#1"]
        if track.codec in _RESIZABLE and header.container != "mov":
            # Calls and broadcasts change size. What these samples miss, the encode reports.
            seconds = header.seconds or _SCAN_SECONDS
            reach = "#1" if header.container == "matroska" else "1"
            intervals += [f"{header.start + seconds * at:.3f}%+{reach}" for at in (0.5, 0.95)]
        keyframes = ("-skip_frame", "nokey", "-read_intervals")
        async with self._in_time():
            return (
                await decode(*keyframes, ",".join(intervals))
                or await decode("-read_intervals", "%+#30")
                or await decode("-read_intervals", "%+#1200")
            )

    def _describe(
        self,
        header: Header,
        choice: Choice,
        survey: _Survey,
        video: VideoTrack | None,
        fields: Fields | None,
    ) -> Source:
        tracks = survey.scan.tracks
        for track in _chosen(choice):
            if tracks[track.index].encrypted:
                raise encrypted(track)
        warnings = (*choice.warnings, *self._judge_length(header, survey))
        if choice.video and not video:
            raise JobFailed("input_damaged", "No frame of the video can be decoded.")
        picture = None
        if video:
            self.limit_pixels(video)
            until = math.inf if survey.whole else header.start + _HEAD_SECONDS - 1
            tally = tracks[video.index]
            picture = measure_picture(video, tally, header.container, until)
            if not video.bit_rate and tally.seconds:
                rate = round(8 * tally.bytes / tally.seconds)
                picture = replace(picture, track=replace(video, bit_rate=rate))
            picture = with_fields(picture, fields)
            earlier = survey.retiming
            repairs = replace(
                picture.retiming, short_delays=earlier.short_delays, shifts=earlier.shifts
            )
            picture = replace(picture, retiming=repairs)
        tallies = [tracks[track.index] for track in _chosen(choice)]
        source = Source(
            container=header.container,
            bytes=self.size,
            picture=picture,
            sounds=tuple(
                replace(
                    measure_sound(track, tracks[track.index], header.container),
                    retiming=survey.retiming,
                )
                for track in choice.audios
            ),
            subtitles=header.subtitles,
            chapters=header.chapters,
            scanned=survey.whole,
            jumps=survey.whole and _jumps(header, tallies),
            late_tracks=self.reader.deep,
            demuxer_options=self.reader.demuxer_options,
            strays=any(tally.strays for tally in tallies),
            private_tags=header.private_tags,
            warnings=warnings,
        )
        if not source.jumps:
            self._limit_length(source.span.end - source.span.start)
        return source

    def _judge_length(self, header: Header, survey: _Survey) -> tuple[str, ...]:
        """Refuse a file that holds clearly less than it promises, or warn if that is allowed."""
        shortfall = promises.shortfall(header, survey.scan, survey.log, self.head, self.size)
        if shortfall is None:
            return ()
        held, promised = shortfall
        lengths = f"it holds {held:.1f} s of the {promised:.1f} s that its header states"
        if not self.allow_partial or not held:
            raise JobFailed("input_truncated", f"The file is cut off: {lengths}.")
        return (f"The file is cut off: {lengths}.",)

    def limit_pixels(self, track: VideoTrack) -> None:
        size = track.shape.size
        if size.area > self.limits.pixels:
            raise _too_large(f"The picture is {size}, more than {self.limits.pixels:,} pixels.")

    def _limit_length(self, seconds: float) -> None:
        if seconds > self.limits.seconds:
            raise _too_large(
                f"The file lasts {seconds:,.0f} s, and the limit is {self.limits.seconds:,.0f} s."
            )

    @asynccontextmanager
    async def _in_time(self) -> AsyncIterator[None]:
        with anyio.move_on_after(self.limits.probe_seconds) as scope:
            yield
        if scope.cancelled_caught:
            raise _too_large(f"The file took more than {self.limits.probe_seconds:g} s to open.")


def with_fields(picture: Picture, fields: Fields | None) -> Picture:
    if fields is None:
        return picture
    unflagged = replace(picture, track=replace(picture.track, interlacing=fields.order))
    if fields.telecined and 29.9 < float(picture.cadence.rate) <= 30:
        return without_pulldown(unflagged)
    return picture if picture.track.interlacing else unflagged


def _chosen(choice: Choice) -> list[Track]:
    return [track for track in (choice.video, *choice.audios) if track]


def _has_unread_track(header: Header) -> bool:
    blank = [track for track in header.videos if not track.shape.size.area]
    mute = [track for track in header.audios if not track.channels]
    return header.container in STREAMED and any(track.decodable for track in (*blank, *mute))


def _has_other_use(header: Header, pixels: int) -> bool:
    """Whether the picture that is too large is one that nobody would choose."""
    fits = any(0 < t.shape.size.area <= pixels and not t.picture_only for t in header.videos)
    return fits or (bool(header.videos) and all(track.picture_only for track in header.videos))


def _resets(header: Header, tallies: Sequence[Tally]) -> bool:
    # Ogg times only its pages, so one track's packets may step back. Its chains reset them all.
    agree = all if header.container == "ogg" else any
    return agree(tally.setbacks for tally in tallies)


def _jumps(header: Header, tallies: Sequence[Tally]) -> bool:
    leaps = all(0 < tally.jumps < tally.count / 4 for tally in tallies[:2])
    return header.container in STREAMED and (_resets(header, tallies) or leaps)


def _too_large(reason: str) -> JobFailed:
    return JobFailed("input_too_large", reason)
