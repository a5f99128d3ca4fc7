"""Runs an `ocr` job's tasks in this process, as the queue would, with no server."""

import json
import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from PIL import Image

from tests.support.driver import JobDriver
from transcoder.embedded.directories import default_cache_dir
from transcoder.embedded.programs import Programs
from transcoder.jobtypes.ocr import Settings, job_type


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


class Driver(JobDriver):
    def __init__(self, root, program, storage=None, tessdata=None, **settings):
        """`program` is an async function that gives Tesseract's path, and `tessdata` one that gives
        the path of the Tesseract that is installed for its languages."""
        programs = {"tesseract": program, "tessdata": tessdata or program}
        make_type = partial(job_type, Settings(**settings))
        super().__init__(root, make_type, lambda name: programs[name](), storage=storage)

    async def run(self, source, **payload):
        run = await super().run(source, **payload)
        return Run({path: run.folder / path for path in run.types}, run.result, run.commands)
