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

from transcoder.concurrency.task_group import gather
from transcoder.domain.errors import JobFailed
from transcoder.media.ffmpeg.capabilities import Capabilities
from transcoder.media.ffmpeg.input import MediaInput
from transcoder.media.ffmpeg.log import Log, LogFlag
from transcoder.media.filters import retiming
from transcoder.media.probe import duration, outliers, packets, pcm
from transcoder.media.probe.duration import STREAMED
from transcoder.media.probe.frame_rate import (
    is_representative,
    measure_audio,
    measure_video,
    without_pulldown,
)
from transcoder.media.probe.header import read_header, with_frames
from transcoder.media.probe.interlacing import Fields, find_fields
from transcoder.media.probe.packets import ANY_TIME, PacketStats, Scan
from transcoder.media.probe.selection import (
    Selection,
    candidate_audios,
    choose,
    encrypted,
    is_cover,
    not_media,
)
from transcoder.media.probe.silence import silent_tracks
from transcoder.media.streams import (
    Header,
    ProbedSource,
    Retiming,
    TimeRange,
    Track,
    VideoStream,
    VideoTrack,
)

# Containers with accurate seeking, so that both ends can be sampled.
SEEKABLE = ("mov", "matroska", "mpegts", "flv", "mxf", "avi", "wav", "w64", "aiff", "flac")

_SCAN_SECONDS = 30  # Up to this length, reading every packet costs no more than sampling.
_SCAN_BYTES = 64 << 20  # And up to this size, for a container without an index.
_HEAD_SECONDS = 12
_TAIL_SECONDS = 4
_RESIZABLE = ("h264", "hevc", "vp8", "vp9", "av1", "mpeg2video")
_MIN_PROBE_SCORE = 25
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
class _ScanResult:
    scan: Scan
    whole: bool = True
    log: Log = field(default_factory=Log)
    retiming: Retiming = field(default_factory=Retiming)


@dataclass(frozen=True, kw_only=True)
class Probe:
    reader: MediaInput
    capabilities: Capabilities
    limits: Limits
    head: bytes  # The file's first bytes.
    read: Callable[[int, int], Awaitable[bytes]]  # Reads any other byte range.
    scratch: Path
    size: int
    allow_partial: bool = False
    scan_all: bool = False
    trust_timestamps: bool = True  # Whether a long MPEG-TS may be probed from its two ends only.
    audio_tracks: tuple[int, ...] = ()  # Those that the request chose, numbered from 1.

    async def run(self) -> ProbedSource:
        header = await self._header()
        if _has_unprobed_track(header) and not self.reader.deep:
            deeper = dataclasses.replace(self, reader=dataclasses.replace(self.reader, deep=True))
            if await deeper._header() != header:
                return await deeper.run()
        if not self.reader.demuxer_options and (
            options := await pcm.recovery_options(self.reader, header, self.size, self.read)
        ):
            reader = dataclasses.replace(self.reader, demuxer_options=options)
            source = await dataclasses.replace(self, reader=reader, scan_all=True).run()
            return replace(source, container=header.container)
        empty: list[int] = []
        candidates = [] if self.audio_tracks else candidate_audios(header, choose(header))
        report = self.scratch / "levels.log"
        silent = candidates and await silent_tracks(self.reader, candidates, self.size, report)
        while True:
            selection = choose(header, empty, silent, self.audio_tracks)
            if selection.video:
                self.limit_pixels(selection.video)
            scanned, decoded, fields = await self._probe_streams(header, selection)
            header, scanned = await self._without_outliers(header, selection, scanned)
            counts = {index: stats.count for index, stats in scanned.scan.tracks.items()}
            if not any(counts.values()):
                self._check_truncation(header, scanned)
                raise not_media()
            unusable = [track.index for track in _chosen(selection) if not counts.get(track.index)]
            if selection.video and counts.get(selection.video.index) == 1:
                unusable += [selection.video.index] if is_cover(selection.video, header) else []
            if not unusable:
                scanned = await self._retimed(header, selection, scanned)
                return await run_sync(self._describe, header, selection, scanned, decoded, fields)
            self._check_truncation(header, scanned)
            empty += unusable

    async def _header(self) -> Header:
        async with self._probe_timeout():
            report, finished = await self.reader.report(*_HEADER_ENTRIES)
        header, flags = read_header(report, self.capabilities.codecs), finished.log.flags
        if LogFlag.TOO_MANY_TRACKS in flags or header.tracks > self.limits.tracks:
            raise _too_large(f"The file has more than {self.limits.tracks} tracks.")
        if LogFlag.TOO_MANY_PIXELS in flags and not _can_skip_large(header, self.limits.pixels):
            raise _too_large(f"A frame has more than {self.limits.pixels:,} pixels.")
        is_guess = header.confidence < _MIN_PROBE_SCORE and not self.reader.demuxer_options
        if finished.status or is_guess:
            raise not_media()
        if LogFlag.ENCRYPTED in flags and (header.videos or header.audios):
            raise encrypted((*header.videos, *header.audios)[0])
        if (
            LogFlag.ESTIMATED_DURATION in flags
            or self.reader.demuxer_options
            or any(track.stated_packets >= _UNKNOWN_COUNT for track in header.videos)
        ):
            audios = tuple(replace(track, stated_seconds=None) for track in header.audios)
            return replace(header, seconds=None, audios=audios)
        if header.container not in STREAMED:
            self._limit_duration(duration.min_declared_seconds(header))
        return header

    async def _probe_streams(
        self, header: Header, selection: Selection
    ) -> tuple[_ScanResult, VideoTrack | None, Fields | None]:
        scanned, decoded, fields = _ScanResult(Scan()), None, None

        async def read_packets() -> None:
            nonlocal scanned
            sample = await self._sample(header, selection)
            scanned = sample or await self._scan(header, duration.stated_window(header))

        async def read_frames() -> None:
            nonlocal decoded
            decoded = selection.video and await self._decode_sample(header, selection.video)

        async def read_fields() -> None:
            nonlocal fields
            seekable, path = header.container in (*SEEKABLE, "mpeg"), self.scratch / "fields.gray"
            if selection.video:
                fields = await find_fields(self.reader, header, selection.video, seekable, path)

        await gather(read_packets, read_frames, read_fields)
        return scanned, decoded, fields

    async def _sample(self, header: Header, selection: Selection) -> _ScanResult | None:
        """Scans only the ends of a long file. None if they do not confirm its header."""
        seconds = header.seconds or 0
        if self.scan_all or header.container not in SEEKABLE or seconds <= _SCAN_SECONDS:
            return None
        streamed = header.container in STREAMED
        if streamed and not (self.trust_timestamps and selection.video):
            return None
        if streamed and (self.size <= _SCAN_BYTES or seconds > self.limits.seconds):
            return None
        end, scan = duration.stated_end(header), Scan(duration.stated_window(header))
        # Matroska has no frame count that would reveal a higher frame rate in the middle.
        middles = (1 / 3, 2 / 3) if header.container == "matroska" and seconds > 120 else ()
        middle = "".join(
            f"{header.start + share * (end - header.start):.3f}%+2," for share in middles
        )
        intervals = f"%+{_HEAD_SECONDS},{middle}{end - _TAIL_SECONDS:.3f}%"
        options = ("-read_intervals", intervals, *packets.listing_options(header.container))
        finished = await self.reader.listing(packets.ENTRIES, scan.add, *options)
        track_stats = [scan.tracks[track.index] for track in _chosen(selection)]
        if finished.status or LogFlag.TRUNCATED in finished.log.flags or abs(scan.end - end) > 0.5:
            return None
        if any(stats.end < end - _TAIL_SECONDS or stats.count < 10 for stats in track_stats):
            return None
        head_end = header.start + _HEAD_SECONDS
        if any(not stats.dts or stats.dts[0] > head_end - 2 for stats in track_stats):
            return None
        if selection.video and not is_representative(selection.video, track_stats[0], head_end - 1):
            return None
        if streamed and any(stats.discontinuities > 1 for stats in track_stats):
            return None
        # Reset or damaged timestamps give a duration that is too long for the size and bit rate.
        sampled_bytes = sum(stats.bytes for stats in track_stats)
        expected = seconds * sampled_bytes / (_HEAD_SECONDS + _TAIL_SECONDS)
        if expected > (3 if streamed else 30) * self.size:
            return None
        return _ScanResult(scan, False, finished.log)

    async def _scan(
        self, header: Header, window: TimeRange, repairs: Retiming | None = None
    ) -> _ScanResult:
        scan = Scan(window, retiming.for_packets(repairs)) if repairs else Scan(window)
        finished = await self.reader.listing(
            packets.ENTRIES, scan.add, *packets.listing_options(header.container)
        )
        return _ScanResult(scan, True, finished.log, repairs or Retiming())

    async def _retimed(
        self, header: Header, selection: Selection, scanned: _ScanResult
    ) -> _ScanResult:
        """Scans again with the repairs that the timestamps need, if they need any."""
        track_stats = [scanned.scan.tracks[track.index] for track in _chosen(selection)]
        if selection.video and retiming.has_short_delays(header.container, track_stats[0]):
            return await self._scan(header, ANY_TIME, Retiming(short_delays=True))
        resets = scanned.whole and header.container not in STREAMED and _resets(header, track_stats)
        if resets and (shifts := retiming.shifts_for(track_stats)):
            return await self._scan(header, ANY_TIME, Retiming(shifts=shifts))
        return scanned

    async def _without_outliers(
        self, header: Header, selection: Selection, scanned: _ScanResult
    ) -> tuple[Header, _ScanResult]:
        track_stats = [scanned.scan.tracks[track.index] for track in _chosen(selection)]
        if (
            not scanned.whole
            or _jumps(header, track_stats)
            or duration.has_declared_duration(header, scanned.scan)
        ):
            return header, scanned
        window = await run_sync(outliers.valid_range, [stats.runs for stats in track_stats])
        starts = [run.start for stats in track_stats for run in stats.runs]
        if all(t.end <= window.end for t in track_stats) and all(window.start <= s for s in starts):
            return header, scanned
        if header.start < window.start - 1 or duration.stated_end(header) > window.end + 1:
            header = replace(header, seconds=None)  # It was derived from an outlier.
        main = [t.index for t in _chosen(selection)[:2] if scanned.scan.tracks[t.index].count]
        scanned = await self._scan(header, window)
        if not all(scanned.scan.tracks[index].count for index in main):
            raise JobFailed("input_damaged", "The video and the audio are timed far apart.")
        return header, scanned

    async def _decode_sample(self, header: Header, track: VideoTrack) -> VideoTrack | None:
        async def decode(*options: str) -> VideoTrack | None:
            report, _ = await self.reader.report(
                *("-select_streams", str(track.index), "-skip_loop_filter", "all"),
                *("-show_entries", f"{_FRAME_ENTRIES}:frame_side_data", *options),
            )
            return with_frames(track, report)

        intervals = ["%+#1"]
        if track.codec in _RESIZABLE and header.container != "mov":
            # Video calls and broadcasts change resolution. The encode reports changes missed here.
            seconds = header.seconds or _SCAN_SECONDS
            length = "#1" if header.container == "matroska" else "1"
            intervals += [f"{header.start + seconds * at:.3f}%+{length}" for at in (0.5, 0.95)]
        keyframes = ("-skip_frame", "nokey", "-read_intervals")
        async with self._probe_timeout():
            return (
                await decode(*keyframes, ",".join(intervals))
                or await decode("-read_intervals", "%+#30")
                or await decode("-read_intervals", "%+#1200")
            )

    def _describe(
        self,
        header: Header,
        selection: Selection,
        scanned: _ScanResult,
        decoded: VideoTrack | None,
        fields: Fields | None,
    ) -> ProbedSource:
        tracks = scanned.scan.tracks
        for track in _chosen(selection):
            if tracks[track.index].encrypted:
                raise encrypted(track)
        warnings = (*selection.warnings, *self._check_truncation(header, scanned))
        if selection.video and not decoded:
            raise JobFailed("input_damaged", "No frame of the video can be decoded.")
        video = None
        if decoded:
            self.limit_pixels(decoded)
            until = math.inf if scanned.whole else header.start + _HEAD_SECONDS - 1
            stats = tracks[decoded.index]
            video = measure_video(decoded, stats, header.container, until)
            if not decoded.bit_rate and stats.seconds:
                rate = round(8 * stats.bytes / stats.seconds)
                video = replace(video, track=replace(decoded, bit_rate=rate))
            video = with_fields(video, fields)
            earlier = scanned.retiming
            repairs = replace(
                video.retiming, short_delays=earlier.short_delays, shifts=earlier.shifts
            )
            video = replace(video, retiming=repairs)
        track_stats = [tracks[track.index] for track in _chosen(selection)]
        source = ProbedSource(
            container=header.container,
            bytes=self.size,
            video=video,
            audios=tuple(
                replace(
                    measure_audio(track, tracks[track.index], header.container),
                    retiming=scanned.retiming,
                )
                for track in selection.audios
            ),
            mixed=len(self.audio_tracks) > 1,
            subtitles=header.subtitles,
            chapters=header.chapters,
            scanned=scanned.whole,
            discontinuities=scanned.whole and _jumps(header, track_stats),
            late_tracks=self.reader.deep,
            demuxer_options=self.reader.demuxer_options,
            has_outliers=any(stats.has_outliers for stats in track_stats),
            private_tags=header.private_tags,
            warnings=warnings,
        )
        if not source.discontinuities:
            self._limit_duration(source.span.end - source.span.start)
        return source

    def _check_truncation(self, header: Header, scanned: _ScanResult) -> tuple[str, ...]:
        """Reject a truncated file, or return a warning if `allow_partial` is set."""
        truncation = duration.truncation(header, scanned.scan, scanned.log, self.head, self.size)
        if truncation is None:
            return ()
        actual, declared = truncation
        lengths = f"it holds {actual:.1f} s of the {declared:.1f} s that its header states"
        if not self.allow_partial or not actual:
            raise JobFailed("input_truncated", f"The file is cut off: {lengths}.")
        return (f"The file is cut off: {lengths}.",)

    def limit_pixels(self, track: VideoTrack) -> None:
        size = track.shape.size
        if size.area > self.limits.pixels:
            raise _too_large(f"A frame is {size}, more than {self.limits.pixels:,} pixels.")

    def _limit_duration(self, seconds: float) -> None:
        if seconds > self.limits.seconds:
            raise _too_large(
                f"The file lasts {seconds:,.0f} s, and the limit is {self.limits.seconds:,.0f} s."
            )

    @asynccontextmanager
    async def _probe_timeout(self) -> AsyncIterator[None]:
        with anyio.move_on_after(self.limits.probe_seconds) as scope:
            yield
        if scope.cancelled_caught:
            raise _too_large(f"The file took more than {self.limits.probe_seconds:g} s to open.")


def with_fields(video: VideoStream, fields: Fields | None) -> VideoStream:
    if fields is None:
        return video
    unflagged = replace(video, track=replace(video.track, interlacing=fields.order))
    if fields.telecined and 29.9 < float(video.timing.rate) <= 30:
        return without_pulldown(unflagged)
    return video if video.track.interlacing else unflagged


def _chosen(selection: Selection) -> list[Track]:
    return [track for track in (selection.video, *selection.audios) if track]


def _has_unprobed_track(header: Header) -> bool:
    blank = [track for track in header.videos if not track.shape.size.area]
    mute = [track for track in header.audios if not track.channels]
    return header.container in STREAMED and any(track.decodable for track in (*blank, *mute))


def _can_skip_large(header: Header, pixels: int) -> bool:
    """Whether the track over the pixel limit is a still, or another video track fits."""
    fits = any(0 < t.shape.size.area <= pixels and not t.is_still for t in header.videos)
    return fits or (bool(header.videos) and all(track.is_still for track in header.videos))


def _resets(header: Header, track_stats: Sequence[PacketStats]) -> bool:
    # Ogg timestamps only its pages, so one track may step back. A chained Ogg resets all tracks.
    agree = all if header.container == "ogg" else any
    return agree(stats.resets for stats in track_stats)


def _jumps(header: Header, track_stats: Sequence[PacketStats]) -> bool:
    discontinuous = all(0 < stats.discontinuities < stats.count / 4 for stats in track_stats[:2])
    return header.container in STREAMED and (_resets(header, track_stats) or discontinuous)


def _too_large(reason: str) -> JobFailed:
    return JobFailed("input_too_large", reason)
