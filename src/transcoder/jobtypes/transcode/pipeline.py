"""Probe, plan, encode, check, publish: in one task for a short input, in many for a long one."""

import dataclasses
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
from loguru import logger

from transcoder.app.context import Context, Records
from transcoder.concurrency.task_group import gather
from transcoder.domain.work import Outcome, Part, Plan, Replan, Result, Step
from transcoder.jobtypes.transcode import schedule
from transcoder.jobtypes.transcode.assembly import assemble
from transcoder.jobtypes.transcode.audios import encode_mixes, encode_segments, with_gains
from transcoder.jobtypes.transcode.bench import Bench
from transcoder.jobtypes.transcode.chunks import encode_chunk
from transcoder.jobtypes.transcode.glimpses import make_glimpse
from transcoder.jobtypes.transcode.intake import examine, is_remuxed
from transcoder.jobtypes.transcode.payload import TranscodePayload
from transcoder.jobtypes.transcode.planner import plan
from transcoder.jobtypes.transcode.recipe import Lessons, Recipe, Rethink, SegmentRun, Stretch
from transcoder.jobtypes.transcode.rules import encoders_for
from transcoder.jobtypes.transcode.settings import Settings
from transcoder.jobtypes.transcode.studio import Studio, encoder_capability, fingerprint
from transcoder.jobtypes.transcode.subtitles import extract_subtitles

Task = Callable[[Context[TranscodePayload]], Awaitable[Outcome]]

# Each kind of part: what makes it, and the type of its parameters.
_PARTS: dict[str, tuple[Callable[[Bench, Recipe, Any], Awaitable[Part]], Any]] = {
    "chunk": (encode_chunk, Stretch),
    "sound": (encode_mixes, None),
    "segments": (encode_segments, SegmentRun),
    "subtitles": (extract_subtitles, None),
    "glimpse": (make_glimpse, int),
}


@dataclass(frozen=True)
class Pipeline:
    settings: Settings
    studio: Studio

    @property
    def steps(self) -> dict[str, Task]:
        kinds = ("encode", "assemble", *_PARTS)
        return {kind: partial(self._run_step, kind) for kind in kinds}

    async def start(self, context: Context[TranscodePayload]) -> Plan:
        bench = await self.studio.bench(context)
        lessons = Lessons() if context.raw_params == b"null" else context.params(Lessons)
        while True:
            try:
                recipe = await self._plan(bench, lessons)
                break
            except Rethink as rethink:
                lessons = rethink.lessons
        encoders = {*encoders_for(context.payload.outputs or ())}
        encoders |= {rendition.encoding.encoder for rendition in recipe.renditions}
        needs = (fingerprint(bench.capabilities), *map(encoder_capability, sorted(encoders)))
        parts = schedule.cut(recipe, self.settings.chunk_seconds)
        steps = (
            [*parts, schedule.assembly(recipe)]
            if parts
            else [Step(kind="encode", phase="encoding")]
        )
        return Plan([msgspec.structs.replace(step, needs=needs) for step in steps], recipe)

    async def _plan(self, bench: Bench, lessons: Lessons) -> Recipe:
        bench, source = await examine(bench, self.settings, lessons)
        hardware = bench.accelerator.encoders if bench.accelerator else None
        recipe = plan(source, bench.context.payload, lessons, hardware)
        return await with_gains(bench, recipe)

    async def _run_step(self, kind: str, context: Context[TranscodePayload]) -> Outcome:
        recipe = context.records.plan(Recipe)
        bench = (await self.studio.bench(context)).reading(recipe.source)
        try:
            if kind == "encode":
                if is_remuxed(recipe.source, recipe.lessons):  # That copy was another task's.
                    bench, _ = await examine(bench, self.settings, recipe.lessons)
                return await _do_it_all(dataclasses.replace(bench, alone=True), recipe)
            if kind == "assemble":
                return await assemble(bench, recipe, context.records)
            make, params = _PARTS[kind]
            return await make(bench, recipe, context.params(params))
        except Rethink as rethink:
            logger.info("Planning the job again, with: {}", rethink)
            return Replan(rethink.lessons)


async def _do_it_all(bench: Bench, recipe: Recipe) -> Result:
    """The video on one side, and beside it the lighter steps one after another."""
    steps, last = schedule.whole(recipe), schedule.assembly(recipe)
    total = sum(step.weight for step in (*steps, last))
    done = [0.0] * (len(steps) + 1)

    def share(at: int, step: Step) -> Bench:
        def report(fraction: float) -> None:
            done[at] = max(done[at], fraction * step.weight)
            bench.progress(sum(done) / total)

        # The attempt keeps one command: the main one, unless another is the one that failed.
        runner = dataclasses.replace(bench.runner, minor=0 < at < len(steps))
        return dataclasses.replace(bench.with_runner(runner), progress=report)

    async def run(numbers: Sequence[int]) -> list[Part]:
        parts = []
        for at in numbers:
            own = share(at, steps[at])
            parts.append(await _PARTS[steps[at].kind][0](own, recipe, steps[at].params))
            own.progress(1)
        return parts

    numbers = range(len(steps))
    sides = await gather(partial(run, numbers[:1]), partial(run, numbers[1:]))
    parts = [part for side in sides for part in side]
    values = [(s.kind, msgspec.json.encode(p.value)) for s, p in zip(steps, parts, strict=True)]
    result = await assemble(share(len(steps), last), recipe, Records(values=values))
    files = [*(file for part in parts for file in part.files), *result.files]
    return msgspec.structs.replace(result, files=files)
