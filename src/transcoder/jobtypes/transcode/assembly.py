"""The last task: joins what the others made, checks it, and describes the result."""

from collections.abc import Sequence
from itertools import pairwise

from transcoder.app.context import Records
from transcoder.domain.work import Output, Publication, Result
from transcoder.jobtypes.transcode.bench import Bench
from transcoder.jobtypes.transcode.corrections import Findings, corrections, losses
from transcoder.jobtypes.transcode.facts import details
from transcoder.jobtypes.transcode.ladder import finish_ladder
from transcoder.jobtypes.transcode.movies import assemble_movie
from transcoder.jobtypes.transcode.recipe import (
    EncodedChunk,
    Mixes,
    Recipe,
    Rethink,
    SoundRun,
    Still,
)
from transcoder.jobtypes.transcode.storyboards import assemble_storyboard
from transcoder.jobtypes.transcode.subtitles import Captions


async def assemble(bench: Bench, recipe: Recipe, records: Records) -> Result:
    chunks, runs = records.parts("chunk", EncodedChunk), records.parts("segments", SoundRun)
    mixes = next(iter(records.parts("sound", Mixes)), None)
    captions = next(iter(records.parts("subtitles", Captions)), Captions())
    _refuse_bad_joins(recipe, chunks, runs)

    files: list[Publication] = []
    stills, removed = records.parts("glimpse", Still), list[str]()
    outputs: list[Output] = [*(still.output for still in stills), *captions.outputs]
    for movie in recipe.movies:
        outputs.append(await assemble_movie(bench, recipe, movie, chunks, mixes, files, removed))
    for at, board in enumerate(recipe.storyboards):
        thumbnails = [file for chunk in chunks if (file := chunk.thumbnails[at])]
        outputs.append(await assemble_storyboard(bench, recipe, board, thumbnails, files))
    hls = finish_ladder(recipe, recipe.ladder, records, files) if recipe.ladder else None
    outputs += [hls] if hls else []

    findings = Findings(
        video=[chunk.account for chunk in chunks],
        audio={
            n: account for part in (*runs, mixes) if part for n, account in part.accounts.items()
        },
        transparent=any(still.transparent for still in stills)
        or any(chunk.account.transparent for chunk in chunks),
    )
    warnings = [*captions.warnings, *losses(recipe, findings)]
    if any(chunk.damaged for chunk in chunks):
        warnings.append("Some video frames are damaged. They were patched or left out.")
    if any(run.damaged for run in runs) or (mixes and mixes.damaged):
        warnings.append("Some audio frames are damaged. They were left out, keeping the time.")
    return Result(
        outputs=sorted(outputs, key=lambda out: recipe.names.index(out.name.partition(".")[0])),
        files=files,
        details=details(recipe, [*corrections(recipe, findings), *removed], warnings),
        playback_path=hls.path if hls else None,
        media_seconds=recipe.timeline.seconds,
    )


def _refuse_bad_joins(
    recipe: Recipe, chunks: Sequence[EncodedChunk], runs: Sequence[SoundRun]
) -> None:
    if any(a.byte_range[1] != b.byte_range[0] for a, b in pairwise(chunks)):
        raise Rethink(recipe.lessons, scan_all=True)
    for parts in (chunks, runs):
        for pieces in zip(*(part.pieces for part in parts), strict=True):
            # FFmpeg would join pieces with different codec headers, and say nothing.
            if len({piece.digest for piece in pieces if piece}) > 1:
                raise Rethink(recipe.lessons, one_task=True)
