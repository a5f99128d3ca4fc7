"""Turns a plan into the queue's steps. A short input is the same graph with one chunk.

| Key | Kind | Waits for |
|---|---|---|
| `video/GROUP/init`, for a stream | `init` | |
| `video/GROUP/N` | `chunk` | `init` |
| `audio/GROUP/file`, `audio/GROUP/segments/N` | `audio` | The first run of segments |
| `speech/NAME/model`, `speech/NAME/N` | `speech-model`, `speech` | `model` |
| `output/NAME` | `package` | The steps that encode its renditions |
| `result` | `result` | Every other step |

A group is a set of renditions that are encoded from one decode. The first plan has one, `shared`.
An output that falls back gets a group of its own for the renditions that it alone needs. So does
a video with burnt-in subtitles, whose chunks wait for the output that makes them.
`tracks.py` has the steps that viewers add.
"""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from transcoder.jobtypes.transcode.plan.chunking import audio_runs, can_cut_video, chunk_starts
from transcoder.jobtypes.transcode.plan.job import JobPlan, OutputFallback
from transcoder.jobtypes.transcode.plan.renditions import (
    DECODE_COST,
    AudioRendition,
    OutputPlan,
    Rendition,
    Thumbnails,
    VideoRendition,
)
from transcoder.jobtypes.transcode.toolchain import encoder_capability
from transcoder.media.streams import Ratio
from transcoder.plugin import Plan, Step

SHARED = "shared"

# Weights are rough seconds of one core, so that progress advances evenly.
_ENCODE_COST = 9e-9  # For each pixel.
_AUDIO_COST = 0.015  # For each second.
_START_COST = 0.1
# The rank of a chunk or a run of segments is its start in milliseconds.
_INIT, _BEFORE_CHUNKS, _AFTER_FIRST_SEGMENT, _AFTER_CHUNKS = -2, -1, 1, 1 << 40


class ChunkParams(Struct, frozen=True, kw_only=True):
    group: str
    video: tuple[VideoRendition, ...]
    thumbnails: tuple[Thumbnails, ...]
    start: Ratio = Ratio(0)
    end: Ratio | None = None  # The last chunk has none.


class AudioParams(Struct, frozen=True, kw_only=True):
    group: str
    renditions: tuple[AudioRendition, ...]  # All are segmented, or none is.
    segments: tuple[int, int] = (0, 0)  # The first, and the one after the last.
    normalize: bool = False  # The layout or the sample rate changes in mid-stream.

    @property
    def key(self) -> str:
        return _audio_key(self.group, self.renditions[0])


class PackageParams(Struct, frozen=True, kw_only=True):
    name: str
    plan: OutputPlan
    shared: frozenset[str]  # The ids of the renditions in the shared group.
    fallback: OutputFallback = OutputFallback()


def job_steps(job: JobPlan, outputs: Mapping[str, OutputPlan]) -> list[Step]:
    plans = list(outputs.values())
    # Video with burnt-in subtitles waits for them, so it must not hold up the shared group.
    waiting = frozenset(r.id for plan in plans for r in plan.video if r.subtitles)
    shared = frozenset(r.id for plan in plans for r in plan.renditions) - waiting
    steps = _encode_steps(job, SHARED, plans, waiting)
    for name, plan in outputs.items():
        steps += _encode_steps(job, _own_group(name), [plan], shared)
        steps.append(_package_step(job, PackageParams(name=name, plan=plan, shared=shared)))
    result = Step(kind="result", key="result", stage=2, weight=0, phase="assembling")
    return [*_with_ranks(steps, plans), replace(result, needs=job.needs)]


def redo_output(job: JobPlan, params: PackageParams) -> Plan:
    """Replaces one output's own steps. The shared group's are left to the other outputs."""
    group = _own_group(params.name)
    steps = [*_encode_steps(job, group, [params.plan], params.shared), _package_step(job, params)]
    return Plan(steps, replaces=(video_key(group), f"audio/{group}"))


def video_key(group: str) -> str:
    return f"video/{group}"


def chunk_steps(job: JobPlan, params: ChunkParams) -> Iterator[Step]:
    """One for each chunk of the renditions in `params`, after one for a stream's init segments."""
    assert job.source.video is not None
    grid = job.timeline.grid
    cost = DECODE_COST * job.source.video.track.shape.size.area
    cost += _ENCODE_COST * sum(rendition.size.area for rendition in params.video)
    segmenting = next(filter(None, (r.segmenting for r in params.video)), None)
    starts = chunk_starts(job, segmenting)
    encoders = sorted({encoder_capability(r.encoding.encoder) for r in params.video})
    step = Step(kind="chunk", params=params, needs=(*job.needs, *encoders), phase="encoding")
    step = replace(step, after=_text_outputs(job, params))
    if segmenting and segmenting.count > 1 and can_cut_video(job):
        key = f"{video_key(params.group)}/init"
        yield replace(step, kind="init", key=key, rank=_INIT, weight=_START_COST)
        step = replace(step, after=(key,))
    for number, (start, end) in enumerate(zip(starts, [*starts[1:], None], strict=True)):
        yield replace(
            step,
            key=f"{video_key(params.group)}/{number}",
            rank=round(1000 * start),
            params=replace(params, start=Ratio.of(start), end=Ratio.of(end) if end else None),
            weight=_START_COST + ((end or grid.seconds) - start) * float(grid.rate) * cost,
        )


def audio_steps(job: JobPlan, params: AudioParams) -> Iterator[Step]:
    """One for whole files, or one for each run of segments. The first makes the init segments."""
    step = Step(kind="audio", key=params.key, params=params, needs=job.needs, phase="encoding")
    cost = _AUDIO_COST * len(params.renditions)
    if not (segmenting := params.renditions[0].segmenting):
        yield replace(step, rank=_AFTER_CHUNKS, weight=_START_COST + job.timeline.seconds * cost)
        return
    for run in audio_runs(job, segmenting):
        start, end = segmenting.time(run.start), segmenting.time(run.stop)
        yield replace(
            step,
            key=f"{params.key}/{run.start}",
            after=(f"{params.key}/0",) if run.start else (),
            rank=round(1000 * start) if run.start else _INIT,
            params=replace(params, segments=(run.start, run.stop)),
            weight=_START_COST + (end - start) * cost,
        )


def _encode_steps(
    job: JobPlan, group: str, plans: Sequence[OutputPlan], shared: frozenset[str]
) -> list[Step]:
    """Skips the renditions in `shared`, which other steps encode."""
    video = tuple(dict.fromkeys(r for plan in plans for r in plan.video if r.id not in shared))
    thumbnails = tuple(dict.fromkeys(r for p in plans for r in p.thumbnails if r.id not in shared))
    audio: dict[str, list[AudioRendition]] = {}
    for rendition in dict.fromkeys(r for plan in plans for r in plan.audio if r.id not in shared):
        audio.setdefault(_audio_key(group, rendition), []).append(rendition)
    steps: list[Step] = []
    for renditions in audio.values():
        steps += audio_steps(job, AudioParams(group=group, renditions=tuple(renditions)))
    if video or thumbnails:
        steps += chunk_steps(job, ChunkParams(group=group, video=video, thumbnails=thumbnails))
    return steps


def _package_step(job: JobPlan, params: PackageParams) -> Step:
    def group(rendition: Rendition) -> str:
        return SHARED if rendition.id in params.shared else _own_group(params.name)

    plan = params.plan
    after = {video_key(group(rendition)) for rendition in (*plan.video, *plan.thumbnails)}
    after |= {_audio_key(group(rendition), rendition) for rendition in plan.audio}
    after |= {f"output/{name}" for kind in plan.after for name in job.names_of(kind)}
    after |= {plan.steps_key} if plan.steps_key else set()
    return Step(
        kind="package",
        key=f"output/{params.name}",
        after=tuple(sorted(after)),
        rank=_AFTER_CHUNKS,
        params=params,
        needs=job.needs,
        weight=_START_COST + plan.cost,
        phase="assembling" if after else "encoding",
    )


def _with_ranks(steps: Sequence[Step], plans: Sequence[OutputPlan]) -> Iterator[Step]:
    """Moves text tracks, and long steps that would otherwise run alone at the end, forward."""
    is_stream = any(r.segmenting for p in plans for r in p.renditions)
    longest = max((step.weight for step in steps if step.rank < _AFTER_CHUNKS), default=0)
    for step in steps:
        is_text = step.kind == "package" and step.params.plan.is_text
        if step.rank == _AFTER_CHUNKS and (is_text or step.weight > longest / 2):
            step = replace(step, rank=_AFTER_FIRST_SEGMENT if is_stream else _BEFORE_CHUNKS)
        yield step


def _text_outputs(job: JobPlan, params: ChunkParams) -> tuple[str, ...]:
    """The keys of the steps that make the subtitles which these chunks draw."""
    names = {each.subtitles.partition(".")[0] for each in params.video if each.subtitles}
    return tuple(f"output/{name}" for name in job.kinds if name in names)


def _own_group(name: str) -> str:
    return f"for-{name}"


def _audio_key(group: str, rendition: AudioRendition) -> str:
    return f"audio/{group}/{'segments' if rendition.segmenting else 'file'}"
