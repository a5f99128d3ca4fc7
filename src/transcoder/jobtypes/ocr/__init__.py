"""The `ocr` job type: converts a PDF or an image to Markdown, HTML and JSON.

`job_type` is the entry point, and `pipeline` holds the tasks. The worker never parses a document:
`reader_pool` sends commands (`messages`) to a subprocess (`reader`), and runs `tesseract` when that
subprocess asks. `pages` is the schema of a page's JSON, and `markup` renders it.
"""

from functools import partial
from typing import TYPE_CHECKING

from transcoder.jobtypes.ocr.settings import Settings

if TYPE_CHECKING:
    from transcoder.jobtypes.ocr.payload import OcrPayload
    from transcoder.plugin import Host, JobType

__all__ = ["Settings", "job_type"]


def job_type(settings: Settings, host: "Host") -> "JobType[OcrPayload]":
    """Starts no process, and looks for Tesseract only when a page needs it."""
    # Imported here: every reader subprocess imports this file, and must start quickly.
    from transcoder import plugin
    from transcoder.jobtypes.ocr.payload import OcrPayload, accept
    from transcoder.jobtypes.ocr.pipeline import Details, Pipeline

    pipeline = Pipeline(settings, host)
    custom = {*settings.ocr_languages, *settings.ocr_custom_languages}
    define = plugin.job_type(
        "ocr",
        OcrPayload,
        steps=pipeline.steps,
        start_phase="planning",
        accept=partial(accept, custom),
        details=Details,
    )
    return define(pipeline.start)
