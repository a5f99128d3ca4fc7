"""Runs the audio graph on a range of a timeline that is made of clips, or of mixed tracks.

Each track of each clip is decoded as it would be alone, into its place in a raw file. Tracks that
play at once go into separate files. One last FFmpeg mixes those, sets the level, and encodes.
"""

import math
import shutil
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio.to_thread import run_sync
from msgspec.structs import replace

from transcoder.jobtypes.transcode.encode.audio_range import SAMPLE_BYTES, raw_input, source_range
from transcoder.jobtypes.transcode.plan.job import JobPlan
from transcoder.jobtypes.transcode.task import TranscodeTask
from transcoder.media.codecs.audio import AudioEncoding
from transcoder.media.ffmpeg.log import Log, Progress
from transcoder.media.ffmpeg.run import UNTAGGED
from transcoder.media.filters import audio as audio_filters
from transcoder.media.streams import TimeRange
from transcoder.media.verify.accounting import AudioDecodeStats, ClipDecodeStats
from transcoder.media.verify.checks import require

Output = tuple[AudioEncoding, range, Sequence[str]]
# Decodes one output of one clip, with a last filter and the range that its statistics cover.
DecodeClip = Callable[
    [TranscodeTask, Output, str, TimeRange | None],
    Awaitable[tuple[Log, dict[int, AudioDecodeStats]]],
]

_FADE_SECONDS = 0.008  # To each side of a join: too short to hear, and long enough not to click.


@dataclass(frozen=True)
class _Piece:
    """The samples of one clip that a range needs."""

    clip: int
    whole: range  # The clip's samples on the timeline.
    samples: range  # Counted from the clip's start.


async def run_on_clips(
    task: TranscodeTask,
    outputs: Sequence[Output],
    watch: Callable[[Progress], None] | None,
    last_filter: str,
    counted: TimeRange | None,
    decode: DecodeClip,
) -> tuple[Log, dict[int, AudioDecodeStats]]:
    mixes: dict[tuple[int, int], list[int]] = {}
    for at, (encoding, _, _) in enumerate(outputs):
        mixes.setdefault((encoding.audio, encoding.sample_rate), []).append(at)
    inputs, chains, maps = list[list[str]](), [], []
    all_stats, lost_packets, files = dict[int, AudioDecodeStats](), 0, list[Path]()
    for (number, rate), members in mixes.items():
        ranges = [source_range(outputs[at][1], rate, rate)[0] for at in members]
        wanted = range(min(each.start for each in ranges), max(each.stop for each in ranges))
        channels = task.job.source.audios[number].track.channels
        encoding = AudioEncoding(audio=number, channels=channels, sample_rate=rate)
        own_counted = None if number in all_stats else counted
        layers, lost, stats = await _render(task, encoding, wanted, own_counted, decode)
        all_stats.setdefault(number, stats)
        lost_packets += lost
        files += [] if _is_reused(task.job, rate, wanted, own_counted) else layers
        for at in members:
            _, samples, arguments = outputs[at]
            pads = "".join(f"[{len(inputs) + n}:0]" for n in range(len(layers)))
            inputs += [raw_input(layer, rate, channels) for layer in layers]
            skipped = samples.start - wanted.start
            filters = [
                *([f"amix=inputs={len(layers)}:normalize=0"] if len(layers) > 1 else []),
                *audio_filters.level(task.job.gains.get(number), limit=len(layers) > 1),
                f"atrim=start_sample={skipped}:end_sample={skipped + len(samples)}",
                f"asetpts=N/SR/TB,{last_filter}",
            ]
            chains.append(f"{pads}{','.join(filters)}[a{at}]")
            maps += ["-map", f"[a{at}]", *UNTAGGED, *arguments]
    log = await task.runner.ffmpeg(
        [*(word for each in inputs for word in each), "-filter_complex", ";".join(chains), *maps],
        watch=watch,
    )
    for file in files:
        await anyio.Path(file).unlink()
    log.lost_packets += lost_packets
    return log, all_stats if counted else {}


async def _render(
    task: TranscodeTask,
    encoding: AudioEncoding,
    wanted: range,
    counted: TimeRange | None,
    decode: DecodeClip,
) -> tuple[list[Path], int, AudioDecodeStats]:
    """Raw files of the range `wanted`, the number of packets lost, and the clips' stats."""
    job, rate, size = task.job, encoding.sample_rate, encoding.channels * SAMPLE_BYTES
    depth = max(1, *(len(clip.audios[encoding.audio]) for clip in job.clips))
    layers = [task.path(".f32") for _ in range(depth)]
    if _is_reused(job, rate, wanted, counted):
        layers = [task.context.scratch / f"mix-{encoding.audio}-{rate}-{n}" for n in range(depth)]
        if await anyio.Path(layers[0]).exists():
            return layers, 0, AudioDecodeStats()
    for layer in layers:
        await run_sync(_write_silence, layer, len(wanted) * size)
    stats, lost_packets = AudioDecodeStats(), 0
    for piece in _pieces(job, rate, wanted):
        own, start = await task.of_clip(piece.clip), piece.whole.start / rate
        own_counted = counted and _counted(counted, start, piece.whole.stop / rate)
        for layer, member in zip(
            layers, job.clips[piece.clip].audios[encoding.audio], strict=False
        ):
            path, track = task.path(".f32"), own.job.source.audios[member].track
            filters = ",".join(_filters(job, piece, encoding, track.channels))
            output = (replace(encoding, audio=member), piece.samples, ["-f", "f32le", str(path)])
            with job.naming_clip(piece.clip):
                log, all_stats = await decode(own, output, filters, own_counted)
            written = (await anyio.Path(path).stat()).st_size
            require(written == len(piece.samples) * size, "a clip's audio has the wrong length")
            position = piece.whole.start + piece.samples.start - wanted.start
            await run_sync(_move_into, layer, position * size, path)
            lost_packets += log.lost_packets
            stats.clips += [ClipDecodeStats(piece.clip, *each) for each in all_stats.items()]
    return layers, lost_packets, stats


def _is_reused(job: JobPlan, rate: int, wanted: range, counted: TimeRange | None) -> bool:
    """Loudness is measured several times over the whole timeline, which is decoded only once."""
    whole, _ = source_range(range(round(job.timeline.seconds * rate)), rate, rate)
    return counted is None and wanted == whole


def _pieces(job: JobPlan, rate: int, wanted: range) -> Iterator[_Piece]:
    starts = [round(job.timeline.grid.time(clip.first) * rate) for clip in job.clips]
    stops = [*starts[1:], round(job.timeline.seconds * rate)]
    for clip, (start, stop) in enumerate(zip(starts, stops, strict=True)):
        samples = range(max(wanted.start, start) - start, min(wanted.stop, stop) - start)
        if samples:
            yield _Piece(clip, range(start, stop), samples)


def _counted(counted: TimeRange, start: float, end: float) -> TimeRange | None:
    """The part of `counted` in a clip from `start` to `end`, on that clip's clock."""
    if counted.start >= end or counted.end <= start:
        return None
    return TimeRange(
        counted.start - start if counted.start > start else -math.inf,
        counted.end - start if counted.end < end else math.inf,
    )


def _filters(job: JobPlan, piece: _Piece, encoding: AudioEncoding, channels: int) -> Iterator[str]:
    fade = max(1, min(round(_FADE_SECONDS * encoding.sample_rate), len(piece.whole) // 2))
    yield "aformat=sample_fmts=fltp"
    if channels < encoding.channels:  # FFmpeg's own conversion would lower it by 3 dB.
        yield "pan=stereo|c0=c0|c1=c0"
    if piece.clip and not piece.samples.start:
        yield f"afade=in:nb_samples={fade}:curve=hsin"
    if piece.clip + 1 < len(job.clips) and piece.samples.stop == len(piece.whole):
        start = max(0, len(piece.samples) - fade)
        yield f"afade=out:start_sample={start}:nb_samples={fade}:curve=hsin"


def _write_silence(path: Path, size: int) -> None:
    with path.open("wb") as file:
        file.truncate(size)


def _move_into(path: Path, position: int, more: Path) -> None:
    with path.open("r+b") as target, more.open("rb") as origin:
        target.seek(position)
        shutil.copyfileobj(origin, target, 1 << 20)
    more.unlink()
