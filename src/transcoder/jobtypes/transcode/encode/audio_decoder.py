"""Decodes the audio through its filter graph, and finds the cause of a failure."""

import dataclasses
import math
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from anyio.to_thread import run_sync
from msgspec.structs import replace

from transcoder.domain.errors import JobFailed
from transcoder.jobtypes.transcode.encode.audio_clips import Output, run_on_clips
from transcoder.jobtypes.transcode.encode.audio_range import run_on_range
from transcoder.jobtypes.transcode.plan.chunking import can_cut_audio
from transcoder.jobtypes.transcode.task import TranscodeTask
from transcoder.media.codecs.audio import FORMATS, AudioEncoding
from transcoder.media.ffmpeg.log import Log, LogFlag, Progress
from transcoder.media.ffmpeg.run import UNTAGGED, RunFailed
from transcoder.media.filters import audio as audio_filters
from transcoder.media.filters.video import clock_options
from transcoder.media.probe.decode import Decoded, decode
from transcoder.media.probe.seek import can_seek_audio, may_have_outliers
from transcoder.media.streams import AudioStream, TimeRange
from transcoder.media.timeline import MAX_PAD_SECONDS
from transcoder.media.verify import accounting
from transcoder.media.verify.accounting import AudioDecodeStats
from transcoder.media.verify.checks import ExpectedAudio, OutputInvalid

TOLERATED_LOST_PACKETS = 10  # With more, the output may be mostly silence.
_PREROLL_SECONDS = 10
# Where the audio starts in its normalized copy. FFmpeg 5.1 rescales a frame's timestamp by the
# sample rate of a damaged header. With this offset, such a frame lands outside any input's range.
_NORMALIZED_START = 2_000_000


class AudioFormatChanged(Exception):
    """The layout or the sample rate changes in mid-stream, so the audio must be normalized."""


async def run_audio_graph(
    task: TranscodeTask,
    outputs: Sequence[Output],
    watch: Callable[[Progress], None] | None,
    last_filter: str = "anull",
    counted: TimeRange | None = None,
    normalize: bool = False,
) -> tuple[Log, dict[int, AudioDecodeStats]]:
    """Each output is an encoding, its range of samples and its arguments.

    Ranges that are made separately have the same samples where they meet. The stats cover the
    seconds in `counted`, whose ends are infinite at the ends of the timeline.
    """
    seconds = task.job.timeline.seconds
    is_whole = all(samples == range(round(seconds * e.sample_rate)) for e, samples, _ in outputs)
    may_seek = not is_whole and can_cut_audio(task.job)
    if task.job.clips:
        return await run_on_clips(
            task, outputs, watch, last_filter, counted, partial(_decode_clip, may_seek)
        )
    if may_seek:
        return await run_on_range(task, outputs, watch, last_filter, counted)
    return await _run_from_start(task, outputs, watch, last_filter, counted is not None, normalize)


async def _decode_clip(
    may_seek: bool, task: TranscodeTask, output: Output, last_filter: str, counted: TimeRange | None
) -> tuple[Log, dict[int, AudioDecodeStats]]:
    """`task` is that of one clip."""
    numbers = [output[0].audio]
    # Each run from the start reads all that the earlier ones did, so only the last one counts.
    with_stats = counted is not None and counted.end == math.inf
    from_start = partial(_run_from_start, task, [output], None, last_filter, with_stats)
    try:
        async with diagnosing_audio(task, numbers, False):
            if may_seek and can_cut_audio(task.job):
                log, all_stats = await run_on_range(task, [output], None, last_filter, counted)
            else:
                log, all_stats = await from_start(False)
    except AudioFormatChanged:
        async with diagnosing_audio(task, numbers, True):
            log, all_stats = await from_start(True)
    if log.lost_packets > TOLERATED_LOST_PACKETS:
        await refuse_if_damaged(task, numbers)
    return log, all_stats


async def _run_from_start(
    task: TranscodeTask,
    outputs: Sequence[Output],
    watch: Callable[[Progress], None] | None,
    last_filter: str,
    with_stats: bool,
    normalize: bool,
) -> tuple[Log, dict[int, AudioDecodeStats]]:
    """Every run seeks to the same point, so sample numbers agree between runs."""
    source, origin = task.job.source, task.job.timeline.origin
    used = {encoding.audio: source.audios[encoding.audio] for encoding, _, _ in outputs}
    reader, seek, lost_packets = task.input, None, 0
    if normalize:
        end = origin + max(samples.stop / encoding.sample_rate for encoding, samples, _ in outputs)
        path, shift, lost_packets = await _normalized_copy(task, list(used), end)
        reader, origin = dataclasses.replace(reader, location=str(path)), origin + shift
        for at, (number, audio) in enumerate(used.items()):
            track = replace(
                audio.track,
                index=at,
                channels=min(audio.track.channels, 2),
                layout="",
                codec=audio_filters.NORMALIZED_CODEC,
                partner=None,
            )
            span = TimeRange(audio.span.start + shift, audio.span.end + shift)
            used[number] = AudioStream(track, span)
    elif can_seek_audio(source) and not task.job.fallback.unchunked:
        seek = origin - _PREROLL_SECONDS if origin - _PREROLL_SECONDS > source.span.start else None
    # Reinitialising the filters would reset their sample count, so a format change is an error.
    options = ("-vn", "-sn", "-reinit_filter", "0", *reader.pixel_limit)
    arguments = reader.input(*clock_options(origin, seek), *options)
    chains = []
    for at, (encoding, samples, output) in enumerate(outputs):
        is_first = all(earlier.audio != encoding.audio for earlier, _, _ in outputs[:at])
        filters = audio_filters.filters(
            used[encoding.audio],
            encoding.sample_rate,
            samples,
            origin=origin,
            layouts=task.capabilities.layouts,
            gain=task.job.gains.get(encoding.audio),
            has_outliers=may_have_outliers(source),
            stats_number=encoding.audio if with_stats and is_first else None,
        )
        pad = audio_filters.input_pad(used[encoding.audio].track)
        chains.append(f"{pad}{','.join([*filters, last_filter])}[a{at}]")
        arguments += ["-map", f"[a{at}]", *UNTAGGED, *output]
    # One graph, and so one thread: the log lines of several would interleave.
    arguments[:0] = ["-filter_complex", ";".join(chains)]
    skipped = max(samples.start / encoding.sample_rate for encoding, samples, _ in outputs)
    skipped += 0 if seek else max(0, task.job.timeline.origin - source.span.start)
    report = task.path(".log") if with_stats else None
    log = await task.runner.ffmpeg(
        arguments, watch=watch, timeout_factor=max(1, skipped / 120), report=report
    )
    if LogFlag.AUDIO_CHANGED in log.flags:
        raise RunFailed(log)
    log.lost_packets += lost_packets
    all_stats = {}
    if report:
        for number, audio in used.items():
            kept = audio_filters.kept_span(audio, origin, may_have_outliers(source))
            all_stats[number] = await run_sync(
                accounting.read_audio, report, number, kept, task.job.timeline.seconds
            )
    return log, all_stats


async def _normalized_copy(
    task: TranscodeTask, numbers: Sequence[int], end: float
) -> tuple[Path, float, int]:
    """A copy in one layout and rate, its timestamp offset, and the number of lost packets."""
    path, shift = task.path(".nut"), _NORMALIZED_START - task.job.source.span.start
    arguments = task.input.input(*clock_options(-shift), "-vn", "-sn")
    for at, number in enumerate(numbers):
        track, last = task.job.source.audios[number].track, task.job.source.audios[number].span.end
        limit = f"aselect='between(t,{_NORMALIZED_START - 1},{last + shift + 1:.3f})'"
        limit += f",atrim=end={end + shift + 1:.3f}"
        arguments += ["-map", f"0:{track.index}"]
        arguments += [f"-filter:a:{at}", f"{audio_filters.normalize(track)},{limit}"]
    log = await task.runner.ffmpeg(
        [*arguments, "-c:a", audio_filters.NORMALIZED_CODEC, *UNTAGGED, str(path)]
    )
    return path, shift, log.lost_packets


async def refuse_if_damaged(task: TranscodeTask, numbers: Sequence[int]) -> list[Decoded]:
    if task.job.clips:  # Each is diagnosed as it is decoded.
        return []
    found = []
    for audio in (task.job.source.audios[number] for number in numbers):
        decoded = await decode(task.input, audio.track.index, None, None)
        seconds = decoded.samples / audio.track.sample_rate
        coverage = seconds / max(audio.span.end - audio.span.start, 0.1)
        ends_early = decoded.first <= decoded.last < audio.span.end - MAX_PAD_SECONDS - 0.2
        lost = decoded.mostly_lost and coverage < 0.45
        if decoded.crashed or lost or (ends_early and decoded.had_errors):
            raise JobFailed("input_damaged", "The audio is too badly damaged to be decoded.")
        found.append(decoded)
    return found


@asynccontextmanager
async def diagnosing_audio(
    task: TranscodeTask, numbers: Sequence[int], normalized: bool
) -> AsyncIterator[None]:
    """If the block fails, decodes those audio streams alone to see whether they are the cause."""
    try:
        yield
    except (RunFailed, OutputInvalid) as error:
        found = await refuse_if_damaged(task, numbers)
        remixed = isinstance(error, RunFailed) and LogFlag.AUDIO_CHANGED in error.log.flags
        changes = remixed or any(len(each.layouts) > 1 or each.had_errors for each in found)
        if changes and not (normalized or task.job.clips):
            raise AudioFormatChanged from None
        raise


def expected_audio(encoding: AudioEncoding, seconds: float) -> ExpectedAudio:
    return ExpectedAudio(
        codec=FORMATS[encoding.codec].probed,
        channels=encoding.channels,
        sample_rate=encoding.sample_rate,
        seconds=seconds,
    )
