"""Runs a job type's steps in this process, one at a time and in the queue's order."""

import shutil
import tempfile
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from uuid import uuid4

import msgspec

from tests.support.clips import ffmpeg, ffprobe
from transcoder.domain.inputs import inputs_in
from transcoder.domain.segments import IndexedTrack
from transcoder.domain.work import TaskOutput
from transcoder.jobtypes import transcode
from transcoder.playback import hls
from transcoder.plugin import Context, Host, InputFile, Plan, Result, Step, StoredFile
from transcoder.storage.local import LocalStorage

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


class JobDriver:
    """Raises the first error of any task: nothing is retried."""

    def __init__(self, root, make_type, program, cache=None, storage=None):
        self.root = Path(tempfile.mkdtemp(dir=root))
        self.storage = (storage or LocalStorage)(self.root)
        self.host = Host(program, cache or self.root / "cache", 2)
        self.type = make_type(self.host)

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
        accepted, shared, numbers, tracks = self.accept(payload), None, count(), {}
        inputs = {
            each: InputFile(await self.store(each.path), Path(each.path).name)
            for each in inputs_in(accepted)
        }
        steps = [Step(kind="start", key="", stage=0)]
        done: dict[str, TaskOutput] = {}

        def awaited(step):
            return [s for s in steps[1:] if s.stage < step.stage or _named(s, step.after)]

        while True:
            ready = [
                s for s in steps if s.key not in done and all(w.key in done for w in awaited(s))
            ]
            step = min(ready, key=lambda step: step.rank)
            run.tasks.append(step.kind)
            run.progress.append([])
            with tempfile.TemporaryDirectory(dir=self.root) as scratch:
                context = Context(
                    job_id=job,
                    attempt_id=uuid4(),
                    payload=accepted,
                    filename=Path(source).name,
                    host=self.host,
                    storage=self.storage,
                    scratch=Path(scratch),
                    source=stored,
                    inputs=inputs,
                    raw_shared=msgspec.json.encode(shared),
                    raw_params=msgspec.json.encode(step.params),
                    raw_results=[
                        (s.kind, msgspec.json.encode(done[s.key].value)) for s in awaited(step)
                    ],
                    find_published=None,
                    threads=lambda: 2,
                    progress=run.progress[-1].append,
                    record=lambda command, log: run.commands.append((command, log)),
                )
                made = done[step.key] = await self.type.run(
                    (step.stage and step.kind) or None, context
                )
            tracks |= {track.name: track for track in made.tracks}
            if isinstance(made.value, Result):
                return self._publish(run, made.value, done, _index(tracks, done))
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
                tracks = {} if "" in plan.replaces else tracks
            else:
                playlists = hls.playlists(_index(tracks, done), complete=False)
                run.early_playlists.append({path: render() for path, render in playlists.items()})

    def _publish(self, run, result, done, index):
        run.result = msgspec.to_builtins(result.details)
        run.result["outputs"] = msgspec.to_builtins(result.outputs)
        for file in (file for made in done.values() for file in made.files.values()):
            (run.folder / file.path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.root / file.content.key, run.folder / file.path)
            run.types[file.path] = file.content_type
        for path, render in hls.playlists(index, complete=True).items():
            (run.folder / path).write_text(render())
            run.types[path] = hls.CONTENT_TYPE
        return run


def _index(tracks, done):
    index = []
    for track in sorted(tracks.values(), key=lambda track: track.position):
        own = [s for made in done.values() for of, s in made.segments if of.name == track.name]
        own = [s for n, s in enumerate(sorted(own, key=lambda s: s.number)) if s.number == n]
        index.append(IndexedTrack(track, [s.seconds for s in own], [s.bytes for s in own]))
    return index


class Driver(JobDriver):
    """For `transcode`. `program` stands in for FFmpeg."""

    def __init__(self, root, cache=None, program=None, storage=None, **settings):
        async def find(name):
            return {"ffmpeg": Path(program or ffmpeg()), "ffprobe": ffprobe()}[name]

        def make_type(host):
            return transcode.job_type(transcode.Settings(**settings), host)

        super().__init__(root, make_type, find, cache, storage)
