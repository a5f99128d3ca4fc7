"""Builds the filter graph for a range of a timeline that is made of clips.

Each clip is decoded and corrected on its own clock, moved to its place, and converted to the size
and colours of each group of outputs. The clips are then concatenated, and scaled down as usual.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

from transcoder.media.colour import output_colour
from transcoder.media.filters import video
from transcoder.media.filters.conversion import FilterOutput, convert, setparams
from transcoder.media.filters.video import Chunk, Part

Group = Sequence[FilterOutput]


def frames_of(chunk: Chunk, part: Part, out: FilterOutput) -> range:
    """The frames of `out` that come from the part."""
    frames = chunk.frames(out.grid)
    start, stop = (out.grid.index(part.grid.time(n)) for n in (part.frames.start, part.frames.stop))
    start = math.ceil(max(start, frames.start) / out.every) * out.every
    return range(start, min(stop, frames.stop), out.every)


def lut_name(part: Part, out: FilterOutput) -> str:
    return f"colours-{part.input}{'-hdr' if out.keep_hdr else ''}.cube"


def graph(chunk: Chunk, parts: Sequence[Part], groups: Sequence[Group]) -> str:
    """Input `n` is the file of `parts[n]`."""
    chains = []
    for at, part in enumerate(parts):
        filters = [*video.preprocess(part.chunk, str(part.clip)), f"split={len(groups)}"]
        pads = [f"p{at}_{n}" for n in range(len(groups))]
        chains.append(f"[{at}:{part.chunk.video.track.index}]{','.join(filters)}{_labels(pads)}")
        for pad, group in zip(pads, groups, strict=True):
            chains.append(f"[{pad}]{','.join(_placed(chunk, part, group, pad))}[{pad}_done]")
    # One `concat` for all groups keeps them on the same clip, so no frames wait in memory.
    done = [f"p{at}_{n}_done" for at in range(len(parts)) for n in range(len(groups))]
    joined = [f"g{n}" for n in range(len(groups))]
    chains.append(f"{_labels(done)}concat=n={len(parts)}:v={len(groups)}{_labels(joined)}")
    for n, group in enumerate(groups):
        first = next(filter(None, (frames_of(chunk, part, group[0]) for part in parts)))[0]
        chains += video.outputs_of(group, f"[g{n}]", [*_numbered(group[0], first)], n)
    return ";".join(chains)


def graph_after_batches(chunk: Chunk, groups: Sequence[Group]) -> str:
    """Input `n` has the frames of the first output of `groups[n]`."""
    chains: list[str] = []
    for n, group in enumerate(groups):
        out = group[0]
        first = math.ceil(chunk.frames(out.grid).start / out.every) * out.every
        colour = setparams(output_colour(chunk.video.track, out.keep_hdr))
        filters = [video.without_side_data(group), f"setsar=1,{colour}", *_numbered(out, first)]
        chains += video.outputs_of(group, f"[{n}:0]", filters, n)
    return ";".join(chains)


def _placed(chunk: Chunk, part: Part, group: Group, label: str) -> Iterator[str]:
    """A lower frame rate picks from the timeline's frames, so it shows none that was cut."""
    out, own = group[0], part.chunk
    frames, rate = frames_of(chunk, part, out), part.grid.rate.exact
    # The second `fps` needs to see the frame after each one that it outputs.
    stop = math.ceil(own.end * rate) + 2 * math.ceil(rate / out.grid.rate.exact)
    yield from video.constant_rate(own, part.grid, stop)
    yield f"setpts=PTS+{part.frames.start},fps={out.grid.rate}:round=up:eof_action=pass"
    yield f"trim=start_pts={frames.start}:end_pts={max(frames.stop, 1)}"
    if out.every > 1 or not frames:
        yield f"select='not(mod(pts,{out.every}))*{int(bool(frames))}'"
    target = replace(
        out,
        label=label,
        colour=output_colour(chunk.video.track, out.keep_hdr),
        lut=lut_name(part, out),
    )
    origin = own.origin - float(Fraction(part.frames.start) / rate)
    yield convert(own.video.track, target, origin, frames)
    yield video.without_side_data(group)


def _numbered(out: FilterOutput, first: int) -> Iterator[str]:
    """Gives frames their timestamps on the output's grid, by counting them."""
    yield f"settb={1 / out.grid.rate.exact},setpts=N*{out.every}+{first}"
    if out.every == 1:  # `setpts` clears the frame rate, which encoders need.
        yield f"fps={out.grid.rate}:eof_action=pass"


def _labels(names: Sequence[str]) -> str:
    return "".join(f"[{name}]" for name in names)
