"""Opens an input with protocol and format whitelists, so it cannot refer to other files or URLs."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace

from transcoder.media.ffmpeg.run import Exit, Runner
from transcoder.media.probe.header import Json
from transcoder.media.streams import ProbedSource

# Self-contained formats only: no playlists, concat lists or image sequences.
FORMATS = ",".join(
    (
        *("mov", "matroska", "mpegts", "mpeg", "avi", "asf", "flv", "mxf", "ogg", "nut", "gxf"),
        *("rm", "dv", "wtv", "ivf", "yuv4mpegpipe", "dhav", "gif", "apng", "webp_anim"),
        *("h264", "hevc", "vvc", "obu", "av1", "m4v", "mpegvideo", "vc1", "dnxhd"),
        *("mp3", "aac", "loas", "ac3", "eac3", "dts", "dtshd", "truehd", "flac", "wav", "w64"),
        *("aiff", "caf", "au", "amr", "ape", "wv", "tta", "tak", "mpc", "mpc8", "dsf", "voc"),
        *("s8", "u8", "alaw", "mulaw", "s16be", "s16le", "s24be", "s24le", "s32be", "s32le"),
        *("f32be", "f32le", "f64be", "f64le"),
    )
)
_DEEP = ("-analyzeduration", "120M", "-probesize", "256M")  # Microseconds, and bytes.
_MAX_REPORT_LINES = 200_000


@dataclass(frozen=True)
class MediaInput:
    runner: Runner
    location: str  # An absolute path or the URL of the task's relay on loopback.
    max_pixels: int = 1 << 27
    max_tracks: int = 1000
    formats: str = FORMATS
    deep: bool = False  # Probe far enough to find streams that start late.
    demuxer_options: tuple[str, ...] = ()

    def input(self, *options: str) -> list[str]:
        """The input arguments, for both FFmpeg and ffprobe."""
        protocols = "file" if self.location.startswith("/") else "http,tcp"
        return [
            *("-protocol_whitelist", protocols, "-format_whitelist", self.formats),
            *("-max_streams", str(self.max_tracks)),
            *(*(_DEEP if self.deep else ()), *self.demuxer_options, *options, "-i", self.location),
        ]

    def as_probed(self, source: ProbedSource) -> "MediaInput":
        """A copy with the input options that the probe chose."""
        formats = source.container if source.is_image else FORMATS
        return replace(
            self, formats=formats, deep=source.late_tracks, demuxer_options=source.demuxer_options
        )

    @property
    def pixel_limit(self) -> tuple[str, str]:
        """Rejects oversized frames before allocation. The margin is for decoder padding."""
        return "-max_pixels", str(min(self.max_pixels * 9 // 8 + (1 << 16), (1 << 31) - 1))

    async def report(self, *options: str) -> tuple[Json, Exit]:
        """ffprobe's JSON, which is empty if it could not finish."""
        lines: list[str] = []

        def on_line(line: str) -> None:
            if len(lines) < _MAX_REPORT_LINES:
                lines.append(line)

        finished = await self.runner.ffprobe(
            ["-of", "json=compact=1", *self.input(*self.pixel_limit, *options)], on_line
        )
        try:
            report = json.loads("\n".join(lines), strict=False)
        except ValueError:
            report = {}
        return report if isinstance(report, dict) else {}, finished

    async def listing(self, entries: str, on_line: Callable[[str], None], *options: str) -> Exit:
        """Call `on_line` for each packet or frame that ffprobe lists."""
        arguments = ["-show_entries", entries, *self.input(*self.pixel_limit, *options)]
        return await self.runner.ffprobe(["-of", "compact", *arguments], on_line)
