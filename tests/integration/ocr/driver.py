"""Runs an `ocr` job's tasks in this process, as the queue would, with no server."""

import json
import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

import msgspec
from PIL import Image

from transcoder.app.context import Context, Records
from transcoder.app.jobtype import Host
from transcoder.domain.work import StoredFile
from transcoder.embedded.directories import default_cache_dir
from transcoder.embedded.programs import Programs
from transcoder.jobtypes.ocr import Settings, job_type
from transcoder.storage.local import LocalStorage


async def find_tesseract():
    named = os.environ.get("TRANSCODER_TESSERACT")
    programs = Programs(
        Path(os.environ.get("TRANSCODER_CACHE_DIR") or default_cache_dir()),
        overrides={"tesseract": Path(named)} if named else {},
        channel=os.environ.get("TRANSCODER_CONDA_CHANNEL") or "conda-forge",
    )
    return await programs.get("tesseract")


@dataclass
class Run:
    files: dict = field(default_factory=dict)
    result: dict = field(default_factory=dict)
    commands: list = field(default_factory=list)

    @property
    def pages(self):
        paths = [path for name, path in self.files.items() if name.startswith("metadata/")]
        return [json.loads(path.read_bytes()) for path in paths]

    @property
    def blocks(self):
        return [block for page in self.pages for block in page["blocks"]]

    @property
    def contents(self):
        return [block["content"] for block in self.blocks if not block["is_image_block"]]

    @property
    def text(self):
        return " ".join(self.contents)

    @property
    def texts(self):
        return [" ".join(block["content"] for block in page["blocks"]) for page in self.pages]

    def image(self, name):
        with Image.open(self.files[name]) as image:
            return image.copy()


class Driver:
    def __init__(self, root, program, storage=LocalStorage, tessdata=None, **settings):
        """`program` is an async function that gives Tesseract's path, and `tessdata` one that gives
        the path of the Tesseract that is installed for its languages."""
        programs = {"tesseract": program, "tessdata": tessdata or program}
        self.root = Path(tempfile.mkdtemp(dir=root))
        self.storage = storage(self.root)
        self.type = job_type(
            Settings(**settings), Host(lambda name: programs[name](), self.root, 2)
        )

    async def run(self, source, **payload):
        """Raises the first error of any task: nothing is retried."""
        run, job, key = Run(), uuid4(), f"sources/{uuid4()}/source"
        copy = self.root / uuid4().hex
        copy.write_bytes(Path(source).read_bytes())
        stored = StoredFile(key, await self.storage.put(key, copy))

        async def task(function, params=None, shared=b"null", values=()):
            with tempfile.TemporaryDirectory(dir=self.root) as scratch:
                context = Context(
                    job_id=job,
                    attempt_id=uuid4(),
                    payload=msgspec.convert(payload, self.type.payload),
                    storage=self.storage,
                    scratch=Path(scratch),
                    source=stored,
                    filename=Path(source).name,
                    records=Records(shared, values),
                    raw_params=msgspec.json.encode(params),
                    record=lambda command, log: run.commands.append((command, log)),
                )
                return await function(context)

        plan = await task(self.type.start)
        shared, values = msgspec.json.encode(plan.shared), []
        for step in plan.steps:
            outcome = await task(self.type.steps[step.kind], step.params, shared, values)
            values.append((step.kind, msgspec.json.encode(getattr(outcome, "value", None))))
            run.files |= {file.path: self.root / file.content.key for file in outcome.files}
        run.result = outcome.details
        return run
