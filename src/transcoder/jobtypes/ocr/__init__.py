"""The `ocr` job type: a PDF or a picture in, its text as Markdown, HTML and JSON out."""

from typing import TYPE_CHECKING

from transcoder.jobtypes.ocr.settings import Settings

if TYPE_CHECKING:
    from transcoder.app.jobtype import Host, JobType
    from transcoder.jobtypes.ocr.payload import OcrPayload

__all__ = ["Settings", "job_type"]


def job_type(settings: Settings, host: "Host") -> "JobType[OcrPayload]":
    """Starts no process, and looks for Tesseract only when a page needs it."""
    # Imported here: each process that reads pages passes through this file as it starts.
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
