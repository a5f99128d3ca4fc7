"""Cuts an encoded track into HLS segments, checks them and publishes them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from transcoder.domain.work import Publication, StoredFile
from transcoder.jobtypes.transcode.bench import Bench
from transcoder.jobtypes.transcode.recipe import Piece
from transcoder.media.mp4 import fragments
from transcoder.media.mp4.fragments import Sample
from transcoder.media.playlists import HEADER, segment_name
from transcoder.media.verify.checks import check_decodes

_OPENING_FRAMES = 3


@dataclass(frozen=True)
class Track:
    """Checked samples in an encoder's file, and their place in the whole output."""

    path: Path
    header: bytes
    samples: Sequence[Sample]
    first: int
    ticks: int
    shift: int | None = None

    def write(
        self, path: Path, spans: Sequence[tuple[int, int]], with_header: bool = False
    ) -> None:
        """One fragment for each span of sample numbers."""
        with self.path.open("rb") as origin, path.open("wb") as target:
            target.write(self.header if with_header else b"")
            for start, stop in spans:
                samples = self.samples[start - self.first : stop - self.first]
                fragments.write(
                    target, origin, samples, first=start, ticks=self.ticks, shift=self.shift
                )

    def piece(self, file: StoredFile | None = None, sizes: Sequence[int] = ()) -> Piece:
        return Piece(
            header=b"" if self.first else self.header,
            digest=hashlib.sha256(self.header).hexdigest()[:16],
            file=file,
            sizes=tuple(sizes),
        )


async def check_ends(bench: Bench, track: Track, cuts: Sequence[int], ends: bool) -> None:
    """Decode the start and the end of the output, if this piece has them."""
    spans = []
    if ends:
        spans.append((cuts[-2], cuts[-1]))
    if not track.first and not (ends and len(cuts) == 2):
        spans.append((0, min(_OPENING_FRAMES, cuts[1])))
    for start, stop in spans:
        path = bench.path(".mp4")
        await run_sync(track.write, path, [(start, stop)], True)
        await check_decodes(bench.runner, path, stop - start)


async def publish_segments(
    bench: Bench,
    track: Track,
    cuts: Sequence[int],
    first: int,
    folder: str,
    medium: str,
    files: list[Publication],
) -> Piece:
    """Add to `files` a segment between each two `cuts`, numbered from `first`."""
    if not track.first:
        header, _ = await bench.publish_data(track.header, f"{folder}/{HEADER}", f"{medium}/mp4")
        files.append(header)
    sizes = []
    for number, span in enumerate(pairwise(cuts), first):
        path = bench.path(".m4s")
        await run_sync(track.write, path, [span])
        file, size = await bench.publish(path, f"{folder}/{segment_name(number)}", f"{medium}/mp4")
        await anyio.Path(path).unlink()
        files.append(file)
        sizes.append(size)
    return track.piece(sizes=sizes)
