"""Runs a job type's tasks in this process, as the queue would, with no server."""

import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

import msgspec

from tests.support.clips import ffmpeg, ffprobe
from transcoder.app.context import Context, Records
from transcoder.app.jobtype import Host
from transcoder.domain.policy import MAX_REPLANS
from transcoder.domain.work import Part, Plan, Replan, StoredFile
from transcoder.jobtypes.transcode import Settings, job_type
from transcoder.storage.local import LocalStorage


@dataclass
class Run:
    """A finished job. Its published files are under `folder`."""

    folder: Path
    result: dict = field(default_factory=dict)
    tasks: list = field(default_factory=list)  # The kind of each task that ran.
    progress: list = field(default_factory=list)
    commands: list = field(default_factory=list)
    previews: list = field(default_factory=list)
    types: dict = field(default_factory=dict)

    def output(self, name=None):
        return next(o for o in self.result["outputs"] if name in (None, o["name"]))

    def file(self, name=None):
        return self.folder / self.output(name)["path"]


class Driver:
    def __init__(self, root, cache=None, program=None, storage=None, **settings):
        async def find(name):
            return (
                Path(program)
                if program and name == "ffmpeg"
                else {"ffmpeg": ffmpeg, "ffprobe": ffprobe}[name]()
            )

        self.root = Path(tempfile.mkdtemp(dir=root))
        self.storage = (storage or LocalStorage)(self.root)
        self.type = job_type(Settings(**settings), Host(find, cache or self.root / "cache", 2))

    def accept(self, payload):
        accepted = self.type.accept(msgspec.convert(payload, self.type.payload))
        return msgspec.json.decode(msgspec.json.encode(accepted), type=self.type.payload)

    async def run(self, source, **payload):
        """Raises the first error of any task: nothing is retried."""
        job, key = uuid4(), f"sources/{uuid4()}/source"
        stored = StoredFile(key, await self.storage.put(key, Path(source)))
        run, accepted = Run(self.root / f"out-{job}"), self.accept(payload)

        async def task(kind, params, records):
            run.tasks.append(kind)
            with tempfile.TemporaryDirectory(dir=self.root) as scratch:
                context = Context(
                    job_id=job,
                    attempt_id=uuid4(),
                    payload=accepted,
                    storage=self.storage,
                    scratch=Path(scratch),
                    source=stored,
                    records=records,
                    raw_params=msgspec.json.encode(params),
                    threads=lambda: 2,
                    progress=run.progress.append,
                    record=lambda command, log: run.commands.append((command, log)),
                )
                return await {"start": self.type.start, **self.type.steps}[kind](context)

        self.last, hint = run, None
        for _ in range(1 + MAX_REPLANS):
            plan = await task("start", hint, Records())
            assert isinstance(plan, Plan)
            shared, values, files = msgspec.json.encode(plan.shared), [], []
            for step in plan.steps:
                outcome = await task(step.kind, step.params, Records(shared, tuple(values)))
                if not isinstance(outcome, Part):
                    break
                values.append((step.kind, msgspec.json.encode(outcome.value)))
                files += outcome.files
                run.previews.append(self.type.preview(Records(shared, tuple(values))))
            if not isinstance(outcome, Replan):
                return self._publish(run, outcome, files)
            hint = outcome.hint
        raise AssertionError("The job keeps planning again.")

    def _publish(self, run, result, files):
        run.result = msgspec.to_builtins(result.details) | {
            "outputs": msgspec.to_builtins(result.outputs),
            "playbackPath": result.playback_path,
        }
        for file in (*files, *result.files):
            path = run.folder / file.path
            path.parent.mkdir(parents=True, exist_ok=True)
            run.types[file.path] = file.content_type
            if isinstance(file.content, str):
                path.write_text(file.content)
            else:
                shutil.copyfile(self.root / file.content.key, path)
        return run
