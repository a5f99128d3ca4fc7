"""The ladder's playlists: growing while chunks come in, and final once all are there."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from transcoder.app.context import Records
from transcoder.domain.work import Preview, Publication
from transcoder.jobtypes.transcode.facts import picture_facts, sound_facts
from transcoder.jobtypes.transcode.outputs import HlsOutput, Rung
from transcoder.jobtypes.transcode.recipe import EncodedChunk, Ladder, Piece, Recipe, SoundRun
from transcoder.jobtypes.transcode.subtitles import Captions
from transcoder.media import playlists
from transcoder.media.codecs.audio import AAC_FRAME
from transcoder.media.mp4 import boxes
from transcoder.media.playlists import CONTENT_TYPE, PLAYLIST, Stream
from transcoder.media.streams import Ratio
from transcoder.media.text.languages import language_tag
from transcoder.media.verify.checks import require

MASTER = "master.m3u8"


@dataclass(frozen=True)
class _Streams:
    videos: Sequence[Stream]
    audios: Sequence[Stream]


def preview(records: Records) -> Preview:
    """Playable once every track has its first segment. It lists only what all of them have."""
    if not records.values:
        return Preview()
    recipe = records.plan(Recipe)
    if not recipe.ladder or not (streams := _streams(recipe, recipe.ladder, records)):
        return Preview()
    files = list(_playlists(recipe, recipe.ladder, streams, records, complete=False))
    return Preview(files=files, playback_path=files[0].path)


def finish_ladder(
    recipe: Recipe, ladder: Ladder, records: Records, files: list[Publication]
) -> HlsOutput:
    streams = _streams(recipe, ladder, records)
    require(streams, "the stream has no segments")
    assert streams is not None
    every = [*streams.videos, *streams.audios]
    require(all(len(s.sizes) == ladder.segments for s in every), "segments are missing")
    master, *others = _playlists(recipe, ladder, streams, records, complete=True)
    files += [master, *others]
    rungs = [rendition for rendition in recipe.renditions if rendition.folder]
    return HlsOutput(
        name=ladder.name,
        kind="hls",
        path=master.path,
        bytes=len(str(master.content).encode()),
        content_type=CONTENT_TYPE,
        checks=(
            "streams",
            *(("size", "frames", "keyframes") if rungs else ()),
            "duration",
            "decodes",
        ),
        duration_seconds=round(recipe.timeline.seconds, 3),
        total_bytes=sum(sum(stream.sizes) + stream.header_bytes for stream in every)
        + sum(len(str(playlist.content).encode()) for playlist in (master, *others)),
        renditions=tuple(
            Rung(
                **picture_facts(recipe, rendition),
                path=f"{ladder.name}/{stream.folder}/{PLAYLIST}",
                bytes=sum(stream.sizes),
                bandwidth=stream.peak,
                average_bandwidth=stream.average,
            )
            for rendition, stream in zip(rungs, streams.videos, strict=True)
        ),
        audio=tuple(sound_facts(recipe, mix) for mix in ladder.mixes),
    )


def _streams(recipe: Recipe, ladder: Ladder, records: Records) -> _Streams | None:
    """The segments that follow on from the start without a hole, under one header."""
    chunks, reached = [], Ratio(0)
    for chunk in records.parts("chunk", EncodedChunk):
        if chunk.stretch.start != reached:
            break
        chunks.append(chunk)
        reached = chunk.stretch.end or Ratio(-1)
    runs, segment = [], 0
    for run in records.parts("segments", SoundRun):
        if run.run.first != segment:
            break
        runs.append(run)
        segment = run.run.stop
    rungs = {at: rendition for at, rendition in enumerate(recipe.renditions) if rendition.folder}
    videos = [_joined([chunk.pieces[at] for chunk in chunks]) for at in rungs]
    audios = [_joined([run.pieces[at] for run in runs]) for at in range(len(ladder.mixes))]
    ready = min(len(sizes) for _, sizes in (*videos, *audios))
    if not ready:
        return None
    return _Streams(
        [
            Stream(
                folder=str(rendition.folder),
                codecs=boxes.codecs(header),
                seconds=ladder.lengths(ready),
                sizes=sizes[:ready],
                header_bytes=len(header),
                cap=rendition.encoding.max_bit_rate or 0,
                size=rendition.size,
                rate=rendition.grid.rate,
            )
            for rendition, (header, sizes) in zip(rungs.values(), videos, strict=True)
        ],
        [
            Stream(
                folder=ladder.sound_folder(mix),
                codecs=boxes.codecs(header),
                seconds=[
                    (stop - start) * AAC_FRAME / mix.sample_rate
                    for start, stop in pairwise(
                        ladder.sound_boundary(n, mix, recipe.timeline.seconds)
                        for n in range(ready + 1)
                    )
                ],
                sizes=sizes[:ready],
                header_bytes=len(header),
                cap=mix.bit_rate * 11 // 10,
                channels=mix.channels,
                language=language_tag(recipe.source.audios[mix.audio].track.language),
            )
            for mix, (header, sizes) in zip(ladder.mixes, audios, strict=True)
        ],
    )


def _joined(pieces: Sequence[Piece | None]) -> tuple[bytes, list[int]]:
    present = [piece for piece in pieces if piece]
    alike = takewhile(lambda piece: piece.digest == present[0].digest, present)
    return present[0].header if present else b"", [size for p in alike for size in p.sizes]


def _playlists(
    recipe: Recipe, ladder: Ladder, streams: _Streams, records: Records, complete: bool
) -> Iterator[Publication]:
    """The master comes first."""
    tracks = [track for made in records.parts("subtitles", Captions) for track in made.outputs]
    subtitles = [
        playlists.Subtitles(
            playlist=f"subtitles-{number}.m3u8",
            name=track.title or track.language or "Subtitles",
            language=track.language,
            forced=track.forced,
        )
        for number, track in enumerate(tracks, 1)
    ]
    seconds = recipe.timeline.seconds
    # It may never change, so it comes from the plan. The audio may run a frame or two longer.
    last = max(seconds, ladder.grid.seconds) - float(ladder.time(ladder.segments - 1))
    longest = max(float(ladder.time(1)), last)
    target = max(1, math.floor(longest + 0.55))
    texts = {MASTER: playlists.master_playlist(streams.videos, streams.audios, subtitles, complete)}
    for stream in (*streams.videos, *streams.audios):
        texts[f"{stream.folder}/{PLAYLIST}"] = playlists.media_playlist(stream, target, complete)
    for listed, track in zip(subtitles, tracks, strict=True):
        texts[listed.playlist] = playlists.subtitle_playlist(f"../{track.path}", seconds)
    for path, text in texts.items():
        yield Publication(f"{ladder.name}/{path}", CONTENT_TYPE, text)
