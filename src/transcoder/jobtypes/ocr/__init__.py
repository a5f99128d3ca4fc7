"""The `ocr` job type: converts a PDF or an image to Markdown, HTML and JSON.

`job_type` is the entry point, and `pipeline` holds the tasks. The worker never parses a document:
`reader_pool` sends commands (`messages`) to a subprocess (`reader`), and runs `tesseract` when that
subprocess asks. `pages` is the schema of a page's JSON, and `markup` renders it.
"""

from typing import TYPE_CHECKING

from transcoder.jobtypes.ocr.settings import Settings

if TYPE_CHECKING:
    from transcoder.app.jobtype import Host, JobType
    from transcoder.jobtypes.ocr.payload import OcrPayload

__all__ = ["Settings", "job_type"]


def job_type(settings: Settings, host: "Host") -> "JobType[OcrPayload]":
    """Starts no process, and looks for Tesseract only when a page needs it."""
    # Imported here: every reader subprocess imports this file, and must start quickly.
    from transcoder.app.jobtype import JobType
    from transcoder.jobtypes.ocr.payload import OcrPayload
    from transcoder.jobtypes.ocr.pipeline import Pipeline, preview

    pipeline = Pipeline(settings, host)
    return JobType(
        name="ocr",
        description="Reads a PDF or a picture into Markdown, HTML and a JSON file for each page.",
        payload=OcrPayload,
        start=pipeline.start,
        start_phase="planning",
        steps=pipeline.steps,
        preview=preview,
    )
