"""Encodes the sound: whole for files, and in runs of segments for the ladder."""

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
from transcoder.media import accounting, boxes, fragments
from transcoder.media import sound as sounds
from transcoder.media.accounting import AudioAccount
from transcoder.media.checks import ExpectedSound, OutputInvalid, check_media, require
from transcoder.media.decoding import Decoded, decode
from transcoder.media.log import Log, Progress, Sign
from transcoder.media.picture import clock_options
from transcoder.media.process import RunFailed
from transcoder.media.seeking import may_stray
from transcoder.media.sound import AAC_FRAME, FORMATS, Mix
from transcoder.media.source import Sound, Span
from transcoder.media.timeline import FORGIVEN_SECONDS

# AAC frames that a run encodes past each end and throws away. Its encoder is then in the same
# state at the join as its neighbour's, and the two overlap as if they were one.
_OVERLAP = 12
_SEEK_MARGIN = 10
# Where the sound starts in its steadied copy. FFmpeg 5.1 scales a frame's time by the rate in a
# damaged header beside it, which this far out takes it clear of any input's length.
_STEADY_START = 2_000_000
_SILENCE = -69  # LUFS.
_LOUDNESS_PASSES = 4
_FEW_ERRORS = 10

Outputs = Sequence[tuple[Mix, range, Sequence[str]]]


async def encode_mixes(bench: Bench, recipe: Recipe, params: None = None) -> Part:
    seconds = recipe.timeline.seconds
    paths = [bench.path(f".{FORMATS[mix.codec].extension}") for mix in recipe.mixes]
    outputs = [
        (
            mix,
            range(round(seconds * mix.sample_rate)),
            [*sounds.encoder_arguments(mix), *FORMATS[mix.codec].options, str(path)],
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


def expected(mix: Mix, seconds: float) -> ExpectedSound:
    return ExpectedSound(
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
            [*sounds.encoder_arguments(mix), *fragments.MUXER, str(path)],
        )
        for mix, span, path in zip(ladder.mixes, spans, paths, strict=True)
    ]
    length = float(ladder.time(run.stop) - ladder.time(run.first))
    numbers = [mix.sound for mix in ladder.mixes]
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
        header = boxes.tidy_sound_header(read.header)
    except boxes.MalformedMp4:
        raise OutputInvalid("the encoded sound is incomplete") from None
    frames = read.samples[1:]  # The encoder's first frame only primes the decoder.
    require(len(frames) == len(encoded), "its sound has the wrong length")
    kept = frames[cuts[0] - encoded.start : cuts[-1] - encoded.start]
    return Track(path, header, kept, cuts[0], AAC_FRAME)


async def with_gains(bench: Bench, recipe: Recipe) -> Recipe:
    """Find the gain that brings each sound to the target. It is one gain: dynamics are kept."""
    mixes = [*(recipe.ladder.mixes if recipe.ladder else ()), *recipe.mixes[:1]]
    if recipe.loudness is None or not mixes:
        return recipe
    gains: dict[int, float | None] = {}
    warnings = []
    for mix in mixes:
        if mix.sound in gains:
            continue
        async with _diagnosed(bench, recipe, [mix.sound]):
            gains[mix.sound], reached = await _find_gain(
                partial(_loudness, bench, recipe, mix), recipe.loudness
            )
        if gains[mix.sound] is None:
            warnings.append("The sound is silent, so its loudness was left as it is.")
        elif abs(reached - recipe.loudness) > 1:
            warnings.append(f"The sound's peaks kept its loudness at {reached:.1f} LUFS.")
    return replace(
        recipe,
        gains=tuple(gains[sound] for sound in sorted(gains)),
        warnings=(*recipe.warnings, *warnings),
    )


async def _find_gain(
    measure: Callable[[float], Awaitable[float]], target: float
) -> tuple[float | None, float]:
    """The limiter takes some loudness back from a peaky sound, so each gain is measured again."""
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


async def _loudness(bench: Bench, recipe: Recipe, mix: Mix, gain: float) -> float:
    report = bench.path(".txt")
    meter = f"ebur128=metadata=1,ametadata=print:key=lavfi.r128.I:file={report.name}"
    trial = replace(recipe, gains=(gain,) * len(recipe.source.sounds))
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
    used = {mix.sound: source.sounds[mix.sound] for mix, _, _ in outputs}
    reader, seek, lost_packets = bench.source, None, 0
    if recipe.lessons.steady_sound:
        end = origin + max(samples.stop / mix.sample_rate for mix, samples, _ in outputs)
        path, shift, lost_packets = await _steadied(bench, recipe, list(used), end)
        reader, origin = dataclasses.replace(reader, location=str(path)), origin + shift
        for at, (number, sound) in enumerate(used.items()):
            track = replace(
                sound.track,
                index=at,
                channels=min(sound.track.channels, 2),
                layout="",
                codec=sounds.STEADY_CODEC,
                partner=None,
            )
            span = Span(sound.span.start + shift, sound.span.end + shift)
            used[number] = Sound(track, span)
    elif source.container in ("mov", "matroska", "mpegts") and not (
        recipe.lessons.one_task or source.jumps or source.retimed
    ):
        seek = origin - _SEEK_MARGIN if origin - _SEEK_MARGIN > source.span.start else None
    # Filters that were rebuilt for a new layout or rate would lose count, so a change is an error.
    options = ("-vn", "-sn", "-reinit_filter", "0", *reader.pixel_guard)
    arguments = reader.input(*clock_options(origin, seek), *options)
    chains = []
    for at, (mix, samples, output) in enumerate(outputs):
        is_first = all(earlier.sound != mix.sound for earlier, _, _ in outputs[:at])
        filters = sounds.filters(
            used[mix.sound],
            mix.sample_rate,
            samples,
            origin=origin,
            layouts=bench.toolchain.layouts,
            gain=recipe.gains[mix.sound] if recipe.gains else None,
            strays=may_stray(source),
            counted_as=mix.sound if counted and is_first else None,
        )
        chains.append(f"{sounds.feed(used[mix.sound].track)}{','.join([*filters, then])}[a{at}]")
        arguments += ["-map", f"[a{at}]", *UNTAGGED, *output]
    # One graph, and so one thread: the log lines of several would be mixed up.
    arguments[:0] = ["-filter_complex", ";".join(chains)]
    skipped = max(samples.start / mix.sample_rate for mix, samples, _ in outputs)
    skipped += 0 if seek else max(0, recipe.timeline.origin - source.span.start)
    report = bench.path(".log") if counted else None
    log = await bench.runner.ffmpeg(
        arguments, watch=watch, patience=max(1, skipped / 120), report=report
    )
    if Sign.REMIXED in log.signs:
        raise RunFailed(log)
    log.lost_packets += lost_packets
    accounts = {}
    if report:
        for number, sound in used.items():
            kept = sounds.kept_span(sound, origin, may_stray(source))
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
        track, last = recipe.source.sounds[number].track, recipe.source.sounds[number].span.end
        limit = f"aselect='between(t,{_STEADY_START - 1},{last + shift + 1:.3f})'"
        limit += f",atrim=end={end + shift + 1:.3f}"
        arguments += [
            "-map",
            f"0:{track.index}",
            f"-filter:a:{at}",
            f"{sounds.steady(track)},{limit}",
        ]
    log = await bench.runner.ffmpeg([*arguments, "-c:a", sounds.STEADY_CODEC, *UNTAGGED, str(path)])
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
    for sound in (recipe.source.sounds[number] for number in numbers):
        decoded = await decode(bench.source, sound.track.index, None, None)
        heard = (
            decoded.samples / sound.track.sample_rate / max(sound.span.end - sound.span.start, 0.1)
        )
        short = decoded.first <= decoded.last < sound.span.end - FORGIVEN_SECONDS - 0.2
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
        remixed = isinstance(error, RunFailed) and Sign.REMIXED in error.log.signs
        changes = remixed or any(len(each.layouts) > 1 or each.complained for each in found)
        if changes and not recipe.lessons.steady_sound:
            raise Rethink(recipe.lessons, steady_sound=True) from None
        raise
