"""The tasks of an `ocr` job: survey the document, read each page, and join the pages."""

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path

import anyio
import msgspec
from anyio.to_thread import run_sync
from msgspec import Struct

from transcoder.app.context import Context, Records
from transcoder.app.jobtype import Host
from transcoder.domain.work import (
    Outcome,
    Output,
    Part,
    Plan,
    Preview,
    Publication,
    Result,
    Step,
    StoredFile,
)
from transcoder.jobtypes.ocr import markup
from transcoder.jobtypes.ocr.copies import Copies
from transcoder.jobtypes.ocr.messages import PageRead, ReadPage, Survey, Surveyed
from transcoder.jobtypes.ocr.pages import Method, Page, figure_path, metadata_path, picture_path
from transcoder.jobtypes.ocr.payload import OcrPayload
from transcoder.jobtypes.ocr.reading import Readers
from transcoder.jobtypes.ocr.settings import Settings
from transcoder.jobtypes.ocr.tesseract import Tesseract

_NAMELESS = "document"
_PAGES_IN_A_WARNING = 20


class Outline(Struct, frozen=True):
    format: str
    page_count: int
    pages_to_read: int
    languages: tuple[str, ...]


class PageDone(Struct, frozen=True, array_like=True):
    """Small, because every page's is loaded each time that another page ends."""

    number: int
    blocks: int
    method: Method
    is_doubtful: bool
    metadata: StoredFile


class Pipeline:
    def __init__(self, settings: Settings, host: Host) -> None:
        self._settings = settings
        self._tesseract = Tesseract(settings, host)
        self._readers = Readers(settings, self._tesseract)
        self._copies = Copies()
        self.steps: Mapping[str, Callable[[Context[OcrPayload]], Awaitable[Outcome]]] = {
            "page": self._read_page,
            "assemble": _assemble,
        }

    async def start(self, context: Context[OcrPayload]) -> Plan:
        payload = context.payload
        languages = payload.languages or self._settings.ocr_languages
        async with self._copies.of_input(context) as source:
            order = Survey(str(source), self._settings, payload.pages)
            found = await self._readers.ask(context, order, Surveyed, languages)
        # A PDF may turn out to need no Tesseract, and then none is installed.
        if found.format != "pdf" or payload.force_ocr or payload.languages:
            await self._tesseract.prepare(languages)
        steps = [Step(kind="page", params=number, phase="reading") for number in found.chosen]
        steps.append(Step(kind="assemble", stage=2, weight=len(steps) / 100, phase="assembling"))
        return Plan(steps, Outline(found.format, found.page_count, len(found.chosen), languages))

    async def _read_page(self, context: Context[OcrPayload]) -> Part:
        number, languages = context.params(int), context.records.plan(Outline).languages
        async with self._copies.of_input(context) as source:
            order = ReadPage(
                str(source),
                self._settings,
                str(context.scratch.absolute()),
                number,
                context.filename or _NAMELESS,
                context.payload.force_ocr,
                is_vertical=any(language.endswith("_vert") for language in languages),
            )
            read = await self._readers.ask(context, order, PageRead, languages)
        metadata = await _save(context, metadata_path(number))
        files = [Publication(metadata_path(number), "application/json", metadata)]
        for path in (picture_path(number), *(figure_path(number, at) for at in read.figures)):
            files.append(Publication(path, "image/jpeg", await _save(context, path)))
        return Part(PageDone(number, read.blocks, read.method, read.is_doubtful, metadata), files)


def preview(records: Records) -> Preview:
    done = records.parts("page", PageDone)
    return Preview(
        counters={
            "currentPage": len(done),
            "totalPages": records.plan(Outline).pages_to_read,
            "totalBlocks": sum(page.blocks for page in done),
        }
    )


async def _assemble(context: Context[OcrPayload]) -> Result:
    outline, done = context.records.plan(Outline), context.records.parts("page", PageDone)
    async with (
        await anyio.open_file(context.scratch / "result.md", "wb") as markdown,
        await anyio.open_file(context.scratch / "result.html", "wb") as html,
    ):
        await html.write(markup.html_start(context.filename or _NAMELESS).encode())
        for count, page in enumerate(done, 1):  # One at a time, so that memory stays flat.
            as_markdown, as_html = await run_sync(_marked_up, await context.fetch(page.metadata))
            await markdown.write(as_markdown)
            await html.write(as_html)
            context.progress(count / len(done))
        await html.write(markup.HTML_END.encode())
    outputs, files = [], []
    for kind, path in (("markdown", "result.md"), ("html", "result.html")):
        stored = await _save(context, path)
        outputs.append(Output(name=kind, kind=kind, path=path, bytes=stored.bytes))
        files.append(Publication(path, f"text/{kind}", stored))
    methods = Counter(page.method for page in done)
    details = {
        "source": {"format": outline.format, "pages": outline.page_count},
        "languages": outline.languages,
        "totalPages": len(done),
        "totalBlocks": sum(page.blocks for page in done),
        "textLayerPages": methods["text_layer"],
        "ocrPages": methods["ocr"] + methods["mixed"],
        "warnings": _warnings([page.number for page in done if page.is_doubtful]),
    }
    return Result(outputs=outputs, files=files, details=details)


def _marked_up(metadata: Path) -> tuple[bytes, bytes]:
    page = msgspec.json.decode(metadata.read_bytes(), type=Page)
    return markup.markdown(page).encode(), markup.html(page).encode()


def _warnings(doubtful: Sequence[int]) -> list[str]:
    if not doubtful:
        return []
    listed = ", ".join(map(str, doubtful[:_PAGES_IN_A_WARNING]))
    if len(doubtful) > _PAGES_IN_A_WARNING:
        listed += f" and {len(doubtful) - _PAGES_IN_A_WARNING} more"
    message = (
        f"Much of the text on page{'s' * (len(doubtful) > 1)} {listed} could not be read with"
        " confidence. Check `languages`, and the quality of the scan."
    )
    return [message]


async def _save(context: Context[OcrPayload], path: str) -> StoredFile:
    name = Path(path).name
    return await context.save(context.scratch / name, name)
