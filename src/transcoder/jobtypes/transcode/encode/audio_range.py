"""Decodes one range of the audio after a seek, with the same samples as any other range gives.

One FFmpeg decodes a little more than the range to raw samples, and logs their timestamps.
`media/placement.py` places those on the output's clock, and a second FFmpeg filters and encodes.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from transcoder.concurrency.task_group import gather
from transcoder.jobtypes.transcode.task import TranscodeTask
from transcoder.media import placement
from transcoder.media.codecs.audio import AudioEncoding
from transcoder.media.ffmpeg.log import Log, Progress
from transcoder.media.ffmpeg.run import UNTAGGED
from transcoder.media.filters import audio as audio_filters
from transcoder.media.filters.video import clock_options
from transcoder.media.placement import Placement
from transcoder.media.probe import packets
from transcoder.media.probe.seek import may_have_outliers
from transcoder.media.streams import AudioStream, TimeRange
from transcoder.media.verify import accounting
from transcoder.media.verify.accounting import AudioDecodeStats, AudioFrame
from transcoder.media.verify.checks import require

_PREROLL_SECONDS = 0.5  # So that the limiter and the resampler do not depend on the seek point.
_LOOKAHEAD_SECONDS = 0.05
_SEEK_BACK_SECONDS = 1  # Audio may be stored this far from the video of the same time.
# FFmpeg smooths these containers' timestamps, by an amount that depends on where it began.
_MILLISECOND_CLOCKS = ("matroska", "flv")
SAMPLE_BYTES = 4


@dataclass(frozen=True)
class _Decoded:
    """Raw samples of one track at its own rate, in mono or stereo."""

    path: Path
    log: Log
    frames: Sequence[AudioFrame]  # On the input's clock.
    may_clip: bool


async def run_on_range(
    task: TranscodeTask,
    outputs: Sequence[tuple[AudioEncoding, range, Sequence[str]]],
    watch: Callable[[Progress], None] | None,
    last_filter: str,
    counted: TimeRange | None,
) -> tuple[Log, dict[int, AudioDecodeStats]]:
    source, origin = task.job.source, task.job.timeline.origin
    needed = placement.needed_range(
        min(samples.start / encoding.sample_rate for encoding, samples, _ in outputs),
        max(samples.stop / encoding.sample_rate for encoding, samples, _ in outputs),
    )
    window = TimeRange(origin + needed.start, origin + needed.end)
    decoded, placed, all_stats = {}, {}, {}
    for number in sorted({encoding.audio for encoding, _, _ in outputs}):
        audio = source.audios[number]
        decoded[number] = await _decode_window(task, audio, window)
        placed[number], all_stats[number] = await run_sync(
            _place, task, audio, decoded[number].frames, counted or packets.ANY_TIME
        )
    inputs, chains, maps = [], [], []
    for at, (encoding, samples, output) in enumerate(outputs):
        track, raw = source.audios[encoding.audio].track, decoded[encoding.audio]
        wanted, skipped = source_range(samples, encoding.sample_rate, track.sample_rate)
        filters = [
            audio_filters.placed(placed[encoding.audio], wanted, track.sample_rate, f"p{at}"),
            audio_filters.raw_format(encoding.sample_rate, track.channels),
            *audio_filters.level(task.job.gains.get(encoding.audio), raw.may_clip),
            f"atrim=start_sample={skipped}:end_sample={skipped + len(samples)},asetpts=N/SR/TB",
        ]
        inputs += raw_input(raw.path, track.sample_rate, track.channels)
        chains.append(f"[{at}:0]{','.join([*filters, last_filter])}[a{at}]")
        maps += ["-map", f"[a{at}]", *UNTAGGED, *output]
    log = await task.runner.ffmpeg(
        [*inputs, "-filter_complex", ";".join(chains), *maps], watch=watch
    )
    for each in decoded.values():
        log.lost_packets += each.log.lost_packets
        await anyio.Path(each.path).unlink()
    return log, all_stats if counted else {}


def raw_input(path: Path, rate: int, channels: int) -> list[str]:
    layout = audio_filters.layout_of(channels)
    # There is nothing to probe, and the default would read 5 s.
    options = ["-probesize", "32", "-sample_rate", str(rate), "-ch_layout", layout]
    return ["-f", "f32le", *options, "-i", str(path)]


def source_range(samples: range, rate: int, source_rate: int) -> tuple[range, int]:
    """The range to resample for `samples`, and how many of the results come before those.

    It starts where a sample of each rate coincide, so that the resampler's phase never differs.
    """
    periods = math.gcd(rate, source_rate)  # In a second.
    first = max(0, math.floor((samples.start / rate - _PREROLL_SECONDS) * periods))
    stop = math.ceil((samples.stop / rate + _LOOKAHEAD_SECONDS) * source_rate)
    return range(first * source_rate // periods, stop), samples.start - first * rate // periods


def _place(
    task: TranscodeTask, audio: AudioStream, frames: Sequence[AudioFrame], counted: TimeRange
) -> tuple[list[Placement], AudioDecodeStats]:
    timeline, rate = task.job.timeline, audio.track.sample_rate
    zero = round(timeline.origin * rate)
    frames = [frame._replace(time=frame.time - zero) for frame in frames]
    placements = placement.place(frames, rate, round(audio.span.start * rate) - zero)
    kept = audio_filters.kept_span(audio, timeline.origin, may_have_outliers(task.job.source))
    counted = TimeRange(
        max(counted.start, -math.inf if task.job.keeps_start else 0),
        min(counted.end, math.inf if task.job.keeps_end else timeline.seconds),
    )
    span = TimeRange(audio.span.start - timeline.origin, audio.span.end - timeline.origin)
    valid, span, counted = (TimeRange(t.start * rate, t.end * rate) for t in (kept, span, counted))
    stats = placement.stats(placements, rate, valid, span, counted)
    longest = max((frame.samples for frame in frames), default=0) / rate
    stats.after = accounting.audio_after(stats.end, timeline.seconds, longest)
    return placement.without_overlaps(placements, valid), stats


async def _decode_window(task: TranscodeTask, audio: AudioStream, window: TimeRange) -> _Decoded:
    """`window` is on the input's clock."""
    # Past the end of the track, its last frames show that the seek worked.
    start = min(window.start, audio.span.end - _SEEK_BACK_SECONDS)
    decode = partial(_decode, task, audio, TimeRange(start, window.end))
    if task.job.source.container not in _MILLISECOND_CLOCKS:
        return await decode()
    stored: list[float] = []

    def on_line(line: str) -> None:
        if (packet := packets.read_packet(line)) and packet.pts is not None:
            stored.append(packet.pts)

    seek = _seek(task, start, _SEEK_BACK_SECONDS)
    interval = f"{'' if seek is None else f'{seek:.6f}'}%{window.end:.6f}"
    options = ("-select_streams", str(audio.track.index), "-read_intervals", interval)
    decoded, _ = await gather(
        decode, partial(task.input.listing, packets.ENTRIES, on_line, *options)
    )
    assert isinstance(decoded, _Decoded)
    frames = _with_stored_times(decoded.frames, sorted(stored))
    return _Decoded(decoded.path, decoded.log, frames, decoded.may_clip)


def _with_stored_times(frames: Sequence[AudioFrame], stored: Sequence[float]) -> list[AudioFrame]:
    def restore(frame: AudioFrame) -> AudioFrame:
        time = frame.time / frame.rate
        at = bisect_left(stored, time - 0.0006)
        is_found = at < len(stored) and stored[at] < time + 0.0006
        return frame._replace(time=round(stored[at] * frame.rate)) if is_found else frame

    return [restore(frame) for frame in frames]


def _seek(task: TranscodeTask, time: float, back: float) -> float | None:
    return time - back if time - back > task.job.source.span.start else None


async def _decode(task: TranscodeTask, audio: AudioStream, window: TimeRange) -> _Decoded:
    """Tries again until the frames cover `window`, so that only a real gap becomes silence."""
    track, path, back = audio.track, task.path(".f32"), _SEEK_BACK_SECONDS
    rate, channels = track.sample_rate, min(track.channels, 2)
    # The limit is a count, since one damaged timestamp would end the decode at a time too early.
    limit = math.ceil((window.end - max(window.start, audio.span.start) + 1) * rate)
    limit = max(limit, rate)
    while True:
        seek, report = _seek(task, window.start, back), task.path(".log")
        filters = _window_filters(audio, window.start, limit, task.capabilities.layouts)
        log = await task.runner.ffmpeg(
            [
                *("-filter_complex", f"{audio_filters.input_pad(track)}{filters}[a]"),
                *task.input.input(*clock_options(0, seek), "-vn", "-sn", *task.input.pixel_limit),
                *("-map", "[a]", "-f", "f32le", str(path)),
            ],
            timeout_factor=max(1, back / 120),
            report=report,
        )
        read, frames = [
            await run_sync(list[AudioFrame], accounting.read_audio_frames(report, name))
            for name in ("read", "kept")
        ]
        await anyio.Path(report).unlink()
        samples = sum(frame.samples for frame in frames)
        if seek is not None and not (read and read[0].time <= window.start * read[0].rate):
            back *= 8
        elif samples >= limit and frames[-1].time + frames[-1].samples < window.end * rate:
            limit *= 4
        else:
            break
    size = (await anyio.Path(path).stat()).st_size
    require(size == samples * channels * SAMPLE_BYTES, "the decoded audio is incomplete")
    if not size:  # FFmpeg cannot filter an empty file.
        await anyio.Path(path).write_bytes(bytes(channels * SAMPLE_BYTES))
    may_clip = audio_filters.may_clip(track) or any(frame.channels > 2 for frame in read)
    return _Decoded(path, log, frames, may_clip)


def _window_filters(
    audio: AudioStream, start: float, limit: int, layouts: Mapping[str, tuple[str, ...]]
) -> str:
    """FFmpeg rebuilds these if the layout or the rate changes, and they convert to the first."""
    track = audio.track
    is_surround = track.channels > 2 and track.layout in layouts
    return ",".join(
        [
            accounting.log_samples("read"),
            f"aselect='st(0,max(ld(0),gt(t+samples_n/sample_rate,{start:.6f})))'",
            *([f"aformat=fltp:channel_layouts={track.layout}"] if is_surround else []),
            *audio_filters.downmix(track, layouts),
            audio_filters.raw_format(track.sample_rate, track.channels),
            f"atrim=end_sample={limit},{accounting.log_samples('kept')},asetpts=N/SR/TB",
        ]
    )
