"""Opens an input, with no way for it to name other files or addresses."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace

from transcoder.media.ffmpeg.run import Exit, Runner
from transcoder.media.probe.header import Json
from transcoder.media.streams import Source

# Containers that hold their own media. Playlists, concat lists and image sequences are absent.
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
_LONGEST_REPORT = 200_000  # Lines.


@dataclass(frozen=True)
class MediaInput:
    runner: Runner
    location: str  # An absolute path or a signed URL.
    max_pixels: int = 1 << 27
    max_tracks: int = 1000
    formats: str = FORMATS
    deep: bool = False  # Read on until every track has shown its format.
    demuxer_options: tuple[str, ...] = ()

    def input(self, *options: str) -> list[str]:
        """The arguments that open it, for FFmpeg and ffprobe alike."""
        if self.location.startswith("/"):
            access = ["-protocol_whitelist", "file"]
        else:
            access = [
                *("-protocol_whitelist", "http,https,tcp,tls", "-rw_timeout", "30000000"),
                *("-reconnect", "1", "-reconnect_delay_max", "2"),
            ]
        return [
            *(*access, "-format_whitelist", self.formats, "-max_streams", str(self.max_tracks)),
            *(*(_DEEP if self.deep else ()), *self.demuxer_options, *options, "-i", self.location),
        ]

    def as_probed(self, source: Source) -> "MediaInput":
        """With the options that the probe found the file to need."""
        return replace(self, deep=source.late_tracks, demuxer_options=source.demuxer_options)

    @property
    def pixel_guard(self) -> tuple[str, str]:
        """Stops a decoder before it allocates. The margin is for its padding of the sides."""
        return "-max_pixels", str(min(self.max_pixels * 9 // 8 + (1 << 16), (1 << 31) - 1))

    async def report(self, *options: str) -> tuple[Json, Exit]:
        """ffprobe's JSON, which is empty if it could not finish."""
        lines: list[str] = []

        def take(line: str) -> None:
            if len(lines) < _LONGEST_REPORT:
                lines.append(line)

        finished = await self.runner.ffprobe(
            ["-of", "json=compact=1", *self.input(*self.pixel_guard, *options)], take
        )
        try:
            report = json.loads("\n".join(lines), strict=False)
        except ValueError:
            report = {}
        return report if isinstance(report, dict) else {}, finished

    async def listing(self, entries: str, take: Callable[[str], None], *options: str) -> Exit:
        """Hand `take` one line for each packet or frame."""
        arguments = ["-of", "compact", "-show_entries", entries]
        return await self.runner.ffprobe(
            [*arguments, *self.input(*self.pixel_guard, *options)], take
        )
