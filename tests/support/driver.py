"""Runs a job type's steps in this process, one at a time and in the queue's order."""

import shutil
import tempfile
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path
from uuid import uuid4

import msgspec

from tests.support.clips import ffmpeg, ffprobe
from tests.support.service import wrapper_folders
from transcoder.concurrency.sandbox import policy
from transcoder.domain.inputs import inputs_in
from transcoder.domain.segments import IndexedTrack
from transcoder.domain.work import Publication, TaskOutput
from transcoder.jobtypes import transcode
from transcoder.playback import hls
from transcoder.plugin import (
    ON_DEMAND_STAGE,
    Context,
    Host,
    InputFile,
    Plan,
    Result,
    Step,
    StoredFile,
)
from transcoder.storage.local import LocalStorage
from transcoder.storage.relay import input_relay

_MAX_PLANS = 20


@dataclass
class Run:
    """A finished job. Its published files and its playlists are under `folder`."""

    folder: Path
    result: dict = field(default_factory=dict)
    tasks: list = field(default_factory=list)  # The kind of each task that ran.
    progress: list = field(default_factory=list)  # What each task reported.
    commands: list = field(default_factory=list)
    early_playlists: list = field(default_factory=list)  # As they stood after each step.
    types: dict = field(default_factory=dict)

    @property
    def plans(self):
        return self.tasks.count("start") + self.tasks.count("plan")

    def output(self, name=None):
        return next(o for o in self.result["outputs"] if name in (None, o["name"]))

    def file(self, name=None):
        return self.folder / self.output(name)["path"]


def _named(step, keys):
    return any(not key or f"{step.key}/".startswith(f"{key}/") for key in keys)


async def _with_wrapper_folder(program, name):
    path, sandbox = await program(name), policy.current()
    policy.configure(replace(sandbox, write=tuple({*sandbox.write, *wrapper_folders(path)})))
    return path


class JobDriver:
    """Raises the first error of any task: nothing is retried."""

    def __init__(self, root, make_type, program, cache=None, storage=None):
        self.root = Path(tempfile.mkdtemp(dir=root))
        self.storage = (storage or LocalStorage)(self.root)
        self.host = Host(partial(_with_wrapper_folder, program), cache or self.root / "cache", 2)
        self.type = make_type(self.host)
        self.requests = []  # Tracks' names and segments' numbers, asked for once it is playable.

    def accept(self, payload):
        """A `Path` stands for an `Input`, as in `watermark={"input": logo}`."""
        payload = msgspec.to_builtins(payload, enc_hook=lambda path: {"path": str(path)})
        accepted = self.type.accept(msgspec.convert(payload, self.type.payload))
        return msgspec.json.decode(msgspec.json.encode(accepted), type=self.type.payload)

    async def store(self, path):
        key, copy = f"sources/{uuid4()}/source", self.root / uuid4().hex
        shutil.copyfile(path, copy)
        return StoredFile(key, await self.storage.put(key, copy))

    async def run(self, source, **payload):
        job, stored = uuid4(), await self.store(source)
        self.last = run = Run(self.root / f"out-{job}")
        accepted, shared, numbers = self.accept(payload), None, count()
        inputs = {
            each: InputFile(await self.store(each.path), Path(each.path).name)
            for each in inputs_in(accepted)
        }
        steps = [Step(kind="start", key="", stage=0)]
        done: dict[str, TaskOutput] = {}
        index, requests = _Index(done), list(self.requests)

        def awaited(step):
            stage = 0 if step.stage == ON_DEMAND_STAGE else step.stage
            planned = (s for s in steps[1:] if s.stage != ON_DEMAND_STAGE)
            return [s for s in planned if s.stage < stage or _named(s, step.after)]

        async def find_published(path):
            return next((made.files[path] for made in done.values() if path in made.files), None)

        while True:
            ready = [
                s for s in steps if s.key not in done and all(w.key in done for w in awaited(s))
            ]
            step, segment = min(ready, key=lambda step: step.rank), None
            if requests and index.is_playable:
                name, segment = requests.pop(0)
                wanted = index.planned[name].step
                key = wanted.key.replace("{number}", str(segment))
                if wanted.stage == ON_DEMAND_STAGE:
                    steps.append(step := msgspec.structs.replace(wanted, key=key))
                else:
                    step = next(each for each in ready if each.key == key)
            run.tasks.append(step.kind)
            run.progress.append([])
            async with AsyncExitStack() as stack:
                scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=self.root))
                context = Context(
                    job_id=job,
                    attempt_id=uuid4(),
                    payload=accepted,
                    filename=Path(source).name,
                    host=self.host,
                    storage=self.storage,
                    relay=await stack.enter_async_context(input_relay(self.storage)),
                    use_scratch=lambda scratch=scratch: Path(scratch),
                    source=stored,
                    inputs=inputs,
                    raw_shared=msgspec.json.encode(shared),
                    raw_params=msgspec.json.encode(step.params),
                    raw_results=[
                        (s.kind, msgspec.json.encode(done[s.key].value)) for s in awaited(step)
                    ],
                    find_published=find_published,
                    index=index,
                    segment=segment,
                    threads=lambda: 2,
                    progress=run.progress[-1].append,
                    record=lambda command, log: run.commands.append((command, log)),
                )
                made = done[step.key] = await self.type.run(
                    (step.stage and step.kind) or None, context
                )
            index.planned |= {each.track.name: each for each in made.tracks}
            if isinstance(made.value, Result):
                return self._publish(run, made.value, done, index)
            if isinstance(plan := made.value, Plan):
                assert run.plans <= _MAX_PLANS, "The job keeps planning again."
                made.value, shared = None, plan.shared or shared
                added = [
                    msgspec.structs.replace(s, key=s.key or f"{s.kind}/{next(numbers)}")
                    for s in plan.steps
                ]
                for old in steps[1:]:
                    if _named(old, plan.replaces) or any(old.key == s.key for s in added):
                        steps.remove(old)
                        done.pop(old.key, None)
                steps += added
                if "" in plan.replaces:
                    index.planned.clear()
            else:
                playlists = hls.playlists(index.read() if index.is_playable else [], complete=False)
                run.early_playlists.append({path: render() for path, render in playlists.items()})

    def _publish(self, run, result, done, index):
        run.result = msgspec.to_builtins(result.details)
        run.result["outputs"] = msgspec.to_builtins(result.outputs)
        for file in (*(f for made in done.values() for f in made.files.values()), *index.files()):
            (run.folder / file.path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.root / file.content.key, run.folder / file.path)
            run.types[file.path] = file.content_type
        for path, render in hls.playlists(index.read(), complete=True).items():
            (run.folder / path).write_text(render())
            run.types[path] = hls.CONTENT_TYPE
        return run


class _Index:
    """The segment index, as the finished steps give it."""

    def __init__(self, done):
        self.planned, self._done = {}, done

    @property
    def is_playable(self):
        media = [each.track for each in self.read() if each.track.kind != "subtitles"]
        return bool(media) and all(track.init_bytes for track in media)

    async def tracks(self):
        return self.read()

    async def encoded(self, track, numbers):
        return set(numbers) & set(self._segments(track))

    def read(self):
        inits = {
            init.track.name: init for made in self._done.values() for init in made.init_segments
        }
        index = []
        for planned in sorted(self.planned.values(), key=lambda each: each.track.position):
            track, files = planned.track, self._segments(planned.track)
            if init := inits.get(track.name):
                track = msgspec.structs.replace(
                    track, codecs=init.codecs, init_bytes=init.file.bytes
                )
            sizes = [files[n].bytes for n in sorted(files) if len(files) == len(planned.seconds)]
            index.append(IndexedTrack(track, planned.seconds, sizes))
        return index

    def files(self):
        for made in self._done.values():
            for init in made.init_segments:
                yield Publication(init.track.init_path, init.track.content_type, init.file)
            for each in made.segments:
                path = each.track.segment_path(each.number)
                yield Publication(path, each.track.content_type, each.file)

    def _segments(self, track):
        own = [
            s for made in self._done.values() for s in made.segments if s.track.name == track.name
        ]
        assert len({s.number for s in own}) == len(own), "A segment was encoded twice."
        return {segment.number: segment.file for segment in own}


class Driver(JobDriver):
    """For `transcode`. `program` stands in for FFmpeg."""

    def __init__(self, root, cache=None, program=None, storage=None, **settings):
        async def find(name):
            return {"ffmpeg": Path(program or ffmpeg()), "ffprobe": ffprobe()}[name]

        def make_type(host):
            return transcode.job_type(transcode.Settings(**settings), host)

        super().__init__(root, make_type, find, cache, storage)
