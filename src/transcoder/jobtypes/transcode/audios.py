"""Encodes the audio: whole for files, and in runs of segments for the ladder."""

import dataclasses
import math
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import anyio
from anyio.to_thread import run_sync
from msgspec.structs import replace

from transcoder.domain.errors import JobFailed
from transcoder.domain.work import Part, Publication
from transcoder.jobtypes.transcode.bench import Bench
from transcoder.jobtypes.transcode.frames import UNTAGGED
from transcoder.jobtypes.transcode.recipe import Mixes, Piece, Recipe, Rethink, SegmentRun, SoundRun
from transcoder.jobtypes.transcode.reconciling import reconcile_audio
from transcoder.jobtypes.transcode.segments import Track, check_ends, publish_segments
from transcoder.media.codecs.audio import AAC_FRAME, FORMATS, AudioEncoding, encoder_arguments
from transcoder.media.ffmpeg.log import Log, LogFlag, Progress
from transcoder.media.ffmpeg.run import RunFailed
from transcoder.media.filters import audio as audio_filters
from transcoder.media.filters.video import clock_options
from transcoder.media.mp4 import boxes, fragments
from transcoder.media.probe.decode import Decoded, decode
from transcoder.media.probe.seek import may_have_outliers
from transcoder.media.streams import AudioStream, TimeRange
from transcoder.media.timeline import FORGIVEN_SECONDS
from transcoder.media.verify import accounting
from transcoder.media.verify.accounting import AudioAccount
from transcoder.media.verify.checks import ExpectedAudio, OutputInvalid, check_media, require

# AAC frames that a run encodes past each end and throws away. Its encoder is then in the same
# state at the join as its neighbour's, and the two overlap as if they were one.
_OVERLAP = 12
_SEEK_MARGIN = 10
# Where the audio starts in its steadied copy. FFmpeg 5.1 scales a frame's time by the rate in a
# damaged header beside it, which this far out takes it clear of any input's length.
_STEADY_START = 2_000_000
_SILENCE = -69  # LUFS.
_LOUDNESS_PASSES = 4
_FEW_ERRORS = 10

Outputs = Sequence[tuple[AudioEncoding, range, Sequence[str]]]


async def encode_mixes(bench: Bench, recipe: Recipe, params: None = None) -> Part:
    seconds = recipe.timeline.seconds
    paths = [bench.path(f".{FORMATS[mix.codec].extension}") for mix in recipe.mixes]
    outputs = [
        (
            mix,
            range(round(seconds * mix.sample_rate)),
            [*encoder_arguments(mix), *FORMATS[mix.codec].options, str(path)],
        )
        for mix, path in zip(recipe.mixes, paths, strict=True)
    ]
    async with _diagnosed(bench, recipe, [0]):
        log, accounts = await _render(bench, recipe, outputs, _watch(bench, seconds), counted=True)
        for mix, path in zip(recipe.mixes, paths, strict=True):
            await check_media(bench.runner, path, None, expected(mix, seconds))
    damaged = await _review(bench, recipe, [0], log, accounts)
    files = [await bench.keep(path) for path in paths]
    return Part(Mixes(files=tuple(files), damaged=damaged, accounts=accounts))


def expected(mix: AudioEncoding, seconds: float) -> ExpectedAudio:
    return ExpectedAudio(
        codec=FORMATS[mix.codec].probed,
        channels=mix.channels,
        sample_rate=mix.sample_rate,
        seconds=seconds,
    )


async def encode_segments(bench: Bench, recipe: Recipe, run: SegmentRun) -> Part:
    ladder, seconds = recipe.ladder, recipe.timeline.seconds
    assert ladder is not None
    cuts = [
        [ladder.sound_boundary(n, mix, seconds) for n in range(run.first, run.stop + 1)]
        for mix in ladder.mixes
    ]
    spans = [range(max(0, each[0] - _OVERLAP), each[-1] + _OVERLAP) for each in cuts]
    paths = [bench.path(".mp4") for _ in ladder.mixes]
    outputs = [
        (
            mix,
            range(span.start * AAC_FRAME, span.stop * AAC_FRAME),
            [*encoder_arguments(mix), *fragments.MUXER, str(path)],
        )
        for mix, span, path in zip(ladder.mixes, spans, paths, strict=True)
    ]
    length = float(ladder.time(run.stop) - ladder.time(run.first))
    numbers = [mix.audio for mix in ladder.mixes]
    async with _diagnosed(bench, recipe, numbers):
        # Every run decodes from the start, so the last one reads all of it.
        is_last = run.stop == ladder.segments
        log, accounts = await _render(
            bench, recipe, outputs, _watch(bench, length), counted=is_last
        )
        tracks = [
            await run_sync(_read_track, *each) for each in zip(paths, spans, cuts, strict=True)
        ]
    damaged = await _review(bench, recipe, numbers, log, accounts)
    files: list[Publication] = []
    pieces: list[Piece] = []
    for mix, track, each in zip(ladder.mixes, tracks, cuts, strict=True):
        await check_ends(bench, track, each, ends=is_last)
        folder = f"{ladder.name}/{ladder.sound_folder(mix)}"
        pieces.append(await publish_segments(bench, track, each, run.first, folder, "audio", files))
    return Part(SoundRun(run=run, pieces=tuple(pieces), damaged=damaged, accounts=accounts), files)


def _read_track(path: Path, encoded: range, cuts: Sequence[int]) -> Track:
    try:
        read = fragments.read(path)
        header = boxes.audio_init_segment(read.header)
    except boxes.MalformedMp4:
        raise OutputInvalid("the encoded sound is incomplete") from None
    frames = read.samples[1:]  # The encoder's first frame only primes the decoder.
    require(len(frames) == len(encoded), "its sound has the wrong length")
    kept = frames[cuts[0] - encoded.start : cuts[-1] - encoded.start]
    return Track(path, header, kept, cuts[0], AAC_FRAME)


async def with_gains(bench: Bench, recipe: Recipe) -> Recipe:
    """Find the gain that brings each audio to the target. It is one gain: dynamics are kept."""
    mixes = [*(recipe.ladder.mixes if recipe.ladder else ()), *recipe.mixes[:1]]
    if recipe.loudness is None or not mixes:
        return recipe
    gains: dict[int, float | None] = {}
    warnings = []
    for mix in mixes:
        if mix.audio in gains:
            continue
        async with _diagnosed(bench, recipe, [mix.audio]):
            gains[mix.audio], reached = await _find_gain(
                partial(_loudness, bench, recipe, mix), recipe.loudness
            )
        if gains[mix.audio] is None:
            warnings.append("The sound is silent, so its loudness was left as it is.")
        elif abs(reached - recipe.loudness) > 1:
            warnings.append(f"The sound's peaks kept its loudness at {reached:.1f} LUFS.")
    return replace(
        recipe,
        gains=tuple(gains[audio] for audio in sorted(gains)),
        warnings=(*recipe.warnings, *warnings),
    )


async def _find_gain(
    measure: Callable[[float], Awaitable[float]], target: float
) -> tuple[float | None, float]:
    """The limiter takes some loudness back from a peaky audio, so each gain is measured again."""
    gain, level = 0.0, await measure(0)
    if level <= _SILENCE:
        return None, level
    slope = 1.0
    for _ in range(_LOUDNESS_PASSES):
        if abs(level - target) <= 0.3:
            break
        step = max(-40, min((target - level) / slope, 60 - gain))
        gain, before = gain + step, level
        level = await measure(gain)
        slope = max(0.25, min((level - before) / step, 1)) if step else 1
    return gain, level


async def _loudness(bench: Bench, recipe: Recipe, mix: AudioEncoding, gain: float) -> float:
    report = bench.path(".txt")
    meter = f"ebur128=metadata=1,ametadata=print:key=lavfi.r128.I:file={report.name}"
    trial = replace(recipe, gains=(gain,) * len(recipe.source.audios))
    samples = range(round(recipe.timeline.seconds * mix.sample_rate))
    await _render(bench, trial, [(mix, samples, ["-f", "null", "-"])], None, meter)
    async with await anyio.open_file(report, "rb") as file:
        await file.seek(max(0, (await anyio.Path(report).stat()).st_size - 200))
        levels = re.findall(rb"r128\.I=(-?[0-9.]+)", await file.read())
    return float(levels[-1]) if levels else -math.inf


def _watch(bench: Bench, seconds: float) -> Callable[[Progress], None]:
    return lambda progress: bench.progress(min(progress.seconds / seconds, 1) * 0.95)


async def _render(
    bench: Bench,
    recipe: Recipe,
    outputs: Outputs,
    watch: Callable[[Progress], None] | None,
    then: str = "anull",
    counted: bool = False,
) -> tuple[Log, dict[int, AudioAccount]]:
    """Every run enters the source at the same place, so that all count the same samples."""
    source, origin = recipe.source, recipe.timeline.origin
    used = {mix.audio: source.audios[mix.audio] for mix, _, _ in outputs}
    reader, seek, lost_packets = bench.source, None, 0
    if recipe.lessons.steady_sound:
        end = origin + max(samples.stop / mix.sample_rate for mix, samples, _ in outputs)
        path, shift, lost_packets = await _steadied(bench, recipe, list(used), end)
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
    elif source.container in ("mov", "matroska", "mpegts") and not (
        recipe.lessons.one_task or source.jumps or source.retimed
    ):
        seek = origin - _SEEK_MARGIN if origin - _SEEK_MARGIN > source.span.start else None
    # Filters that were rebuilt for a new layout or rate would lose count, so a change is an error.
    options = ("-vn", "-sn", "-reinit_filter", "0", *reader.pixel_guard)
    arguments = reader.input(*clock_options(origin, seek), *options)
    chains = []
    for at, (mix, samples, output) in enumerate(outputs):
        is_first = all(earlier.audio != mix.audio for earlier, _, _ in outputs[:at])
        filters = audio_filters.filters(
            used[mix.audio],
            mix.sample_rate,
            samples,
            origin=origin,
            layouts=bench.capabilities.layouts,
            gain=recipe.gains[mix.audio] if recipe.gains else None,
            has_outliers=may_have_outliers(source),
            counted_as=mix.audio if counted and is_first else None,
        )
        chains.append(
            f"{audio_filters.feed(used[mix.audio].track)}{','.join([*filters, then])}[a{at}]"
        )
        arguments += ["-map", f"[a{at}]", *UNTAGGED, *output]
    # One graph, and so one thread: the log lines of several would be mixed up.
    arguments[:0] = ["-filter_complex", ";".join(chains)]
    skipped = max(samples.start / mix.sample_rate for mix, samples, _ in outputs)
    skipped += 0 if seek else max(0, recipe.timeline.origin - source.span.start)
    report = bench.path(".log") if counted else None
    log = await bench.runner.ffmpeg(
        arguments, watch=watch, timeout_factor=max(1, skipped / 120), report=report
    )
    if LogFlag.REMIXED in log.flags:
        raise RunFailed(log)
    log.lost_packets += lost_packets
    accounts = {}
    if report:
        for number, audio in used.items():
            kept = audio_filters.kept_span(audio, origin, may_have_outliers(source))
            accounts[number] = await run_sync(
                accounting.read_audio, report, number, kept, recipe.timeline.seconds
            )
    return log, accounts


async def _steadied(
    bench: Bench, recipe: Recipe, numbers: Sequence[int], end: float
) -> tuple[Path, float, int]:
    """A copy in one layout and rate, how much later its clock is, and the packets that it lost."""
    path, shift = bench.path(".nut"), _STEADY_START - recipe.source.span.start
    arguments = bench.source.input(*clock_options(-shift), "-vn", "-sn")
    for at, number in enumerate(numbers):
        track, last = recipe.source.audios[number].track, recipe.source.audios[number].span.end
        limit = f"aselect='between(t,{_STEADY_START - 1},{last + shift + 1:.3f})'"
        limit += f",atrim=end={end + shift + 1:.3f}"
        arguments += [
            "-map",
            f"0:{track.index}",
            f"-filter:a:{at}",
            f"{audio_filters.normalize(track)},{limit}",
        ]
    log = await bench.runner.ffmpeg(
        [*arguments, "-c:a", audio_filters.NORMALIZED_CODEC, *UNTAGGED, str(path)]
    )
    return path, shift, log.lost_packets


async def _review(
    bench: Bench,
    recipe: Recipe,
    numbers: Sequence[int],
    log: Log,
    accounts: dict[int, AudioAccount],
) -> bool:
    """Whether a good run met damage. Too much of it fails the job: the rest would be silence."""
    if log.lost_packets > _FEW_ERRORS:
        await _refuse_if_damaged(bench, recipe, numbers)
    for number, account in accounts.items():
        await reconcile_audio(bench, recipe, number, account)
    return log.lost_packets > 0


async def _refuse_if_damaged(bench: Bench, recipe: Recipe, numbers: Sequence[int]) -> list[Decoded]:
    found = []
    for audio in (recipe.source.audios[number] for number in numbers):
        decoded = await decode(bench.source, audio.track.index, None, None)
        heard = (
            decoded.samples / audio.track.sample_rate / max(audio.span.end - audio.span.start, 0.1)
        )
        short = decoded.first <= decoded.last < audio.span.end - FORGIVEN_SECONDS - 0.2
        lost = decoded.mostly_lost and heard < 0.45
        if decoded.crashed or lost or (short and decoded.complained):
            raise JobFailed("input_damaged", "The sound is too badly damaged to be decoded.")
        found.append(decoded)
    return found


@asynccontextmanager
async def _diagnosed(bench: Bench, recipe: Recipe, numbers: Sequence[int]) -> AsyncIterator[None]:
    try:
        yield
    except (RunFailed, OutputInvalid) as error:
        found = await _refuse_if_damaged(bench, recipe, numbers)
        remixed = isinstance(error, RunFailed) and LogFlag.REMIXED in error.log.flags
        changes = remixed or any(len(each.layouts) > 1 or each.complained for each in found)
        if changes and not recipe.lessons.steady_sound:
            raise Rethink(recipe.lessons, steady_sound=True) from None
        raise
