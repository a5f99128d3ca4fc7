"""The tasks of an `ocr` job: survey the document, read each page, and join the pages."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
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
    languages: tuple[str, ...]  # Empty to detect them.


class PageDone(Struct, frozen=True, array_like=True):
    """Small, because every page's is loaded each time that another page ends."""

    number: int
    blocks: int
    method: Method
    is_doubtful: bool
    metadata: StoredFile
    languages: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    lacks_scripts: bool = False
    has_hidden_words: bool = False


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
            found = await self._readers.ask(context, order, Surveyed)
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
                languages,
            )
            read = await self._readers.ask(context, order, PageRead)
        metadata = await _save(context, metadata_path(number))
        files = [Publication(metadata_path(number), "application/json", metadata)]
        for path in (picture_path(number), *(figure_path(number, at) for at in read.figures)):
            files.append(Publication(path, "image/jpeg", await _save(context, path)))
        done = PageDone(
            number,
            read.blocks,
            read.method,
            read.is_doubtful,
            metadata,
            read.languages,
            read.missing,
            read.lacks_scripts,
            read.has_hidden_words,
        )
        return Part(done, files)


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
    detected = Counter(language for page in done for language in page.languages)
    details = {
        "source": {"format": outline.format, "pages": outline.page_count},
        "languages": outline.languages or [name for name, _ in detected.most_common()],
        "languagesDetected": not outline.languages,
        "totalPages": len(done),
        "totalBlocks": sum(page.blocks for page in done),
        "textLayerPages": methods["text_layer"],
        "ocrPages": methods["ocr"] + methods["mixed"],
        "warnings": list(_warnings(done)),
    }
    return Result(outputs=outputs, files=files, details=details)


def _marked_up(metadata: Path) -> tuple[bytes, bytes]:
    page = msgspec.json.decode(metadata.read_bytes(), type=Page)
    return markup.markdown(page).encode(), markup.html(page).encode()


def _warnings(done: Sequence[PageDone]) -> Iterator[str]:
    remedy = "Install it, or let TRANSCODER_AUTO_INSTALL fetch it, and read the document again."
    for language in sorted({language for page in done for language in page.missing}):
        pages = _listed([page.number for page in done if language in page.missing])
        yield (
            f"The text on {pages} seems to be in the language `{language}`, whose data Tesseract"
            f" lacks, so letters may be wrong. {remedy}"
        )
    if unread := [page.number for page in done if page.lacks_scripts]:
        yield (
            f"Text on {_listed(unread)} could not be read, and may be in a script whose language"
            f" data Tesseract lacks. {remedy}"
        )
    if hiding := [page.number for page in done if page.has_hidden_words]:
        yield (
            f"The text layer of {_listed(hiding)} has words that cannot be seen, as under a"
            " redaction box. They were left out."
        )
    if doubtful := [page.number for page in done if page.is_doubtful and not page.lacks_scripts]:
        yield (
            f"Much of the text on {_listed(doubtful)} could not be read with confidence."
            " Check `languages`, and the quality of the scan."
        )


def _listed(pages: Sequence[int]) -> str:
    listed = ", ".join(map(str, pages[:_PAGES_IN_A_WARNING]))
    if len(pages) > _PAGES_IN_A_WARNING:
        listed += f" and {len(pages) - _PAGES_IN_A_WARNING} more"
    return f"page{'s' * (len(pages) > 1)} {listed}"


async def _save(context: Context[OcrPayload], path: str) -> StoredFile:
    name = Path(path).name
    return await context.save(context.scratch / name, name)
