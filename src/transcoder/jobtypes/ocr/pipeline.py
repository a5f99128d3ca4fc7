"""The tasks of an `ocr` job: probe the document, read each page, and assemble the result."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from pathlib import Path

import anyio
import msgspec
from anyio.to_thread import run_sync
from msgspec import Struct

from transcoder.jobtypes.ocr import markup
from transcoder.jobtypes.ocr.messages import DocumentInfo, PageResult, ProbeDocument, ReadPage
from transcoder.jobtypes.ocr.pages import Method, Page, figure_path, metadata_path, page_image_path
from transcoder.jobtypes.ocr.payload import OcrPayload, select_pages
from transcoder.jobtypes.ocr.reader_pool import ReaderPool
from transcoder.jobtypes.ocr.settings import Settings
from transcoder.jobtypes.ocr.source_cache import SourceCache
from transcoder.jobtypes.ocr.tesseract import Tesseract
from transcoder.plugin import Context, Host, Output, Plan, Result, Step, StoredFile

_DEFAULT_FILENAME = "document"
_MAX_PAGES_PER_WARNING = 20


class DocumentPlan(Struct, frozen=True):
    format: str
    page_count: int
    languages: tuple[str, ...]  # Empty to detect them.


class PageSummary(Struct, frozen=True, array_like=True):
    number: int
    blocks: int
    method: Method
    is_low_confidence: bool
    metadata: StoredFile
    languages: tuple[str, ...] = ()
    missing_languages: tuple[str, ...] = ()
    lacks_scripts: bool = False
    has_hidden_words: bool = False


class SourceInfo(Struct, frozen=True):
    format: str
    pages: int


class Details(Struct, frozen=True, kw_only=True, rename="camel"):
    source: SourceInfo
    languages: Sequence[str]
    languages_detected: bool
    total_pages: int
    total_blocks: int
    text_layer_pages: int
    ocr_pages: int
    warnings: Sequence[str]


class Pipeline:
    def __init__(self, settings: Settings, host: Host) -> None:
        self._settings = settings
        self._tesseract = Tesseract(settings, host)
        self._readers = ReaderPool(settings, self._tesseract)
        self._sources = SourceCache()
        self.steps: Mapping[str, Callable[[Context[OcrPayload]], Awaitable[object]]] = {
            "page": self._read_page,
            "assemble": _assemble,
        }

    async def start(self, context: Context[OcrPayload]) -> Plan:
        """Reads a PDF or a picture into Markdown, HTML and a JSON file for each page."""
        payload = context.payload
        languages = payload.languages or self._settings.ocr_languages
        async with self._sources.local_path(context) as source:
            command = ProbeDocument(str(source), self._settings, payload.pages)
            info = await self._readers.run(context, command, DocumentInfo)
        # Chosen here, so that the limit holds whatever the reader replies.
        pages = select_pages(payload.pages, info.page_count, self._settings.ocr_max_pages)
        # A PDF may turn out to need no Tesseract, and then none is installed.
        if info.format != "pdf" or payload.force_ocr or payload.languages:
            await self._tesseract.prepare(languages)
        steps = [Step(kind="page", params=number, phase="reading") for number in pages]
        steps.append(Step(kind="assemble", stage=2, weight=len(steps) / 100, phase="assembling"))
        context.count(currentPage=0, totalPages=len(pages), totalBlocks=0)
        return Plan(steps, DocumentPlan(info.format, info.page_count, languages))

    async def _read_page(self, context: Context[OcrPayload]) -> PageSummary:
        number, languages = context.params(int), context.shared(DocumentPlan).languages
        async with self._sources.local_path(context) as source:
            command = ReadPage(
                str(source),
                self._settings,
                number,
                context.filename or _DEFAULT_FILENAME,
                context.payload.force_ocr,
                languages,
            )
            result = await self._readers.run(context, command, PageResult)
        metadata = await _publish(context, metadata_path(number), "application/json")
        for path in (page_image_path(number), *(figure_path(number, n) for n in result.figures)):
            await _publish(context, path, "image/jpeg")
        context.count(currentPage=1, totalBlocks=result.blocks)
        return PageSummary(
            number,
            result.blocks,
            result.method,
            result.is_low_confidence,
            metadata,
            result.languages,
            result.missing_languages,
            result.lacks_scripts,
            result.has_hidden_words,
        )


async def _assemble(context: Context[OcrPayload]) -> Result:
    plan, done = context.shared(DocumentPlan), context.results("page", PageSummary)
    async with (
        await anyio.open_file(context.scratch / "result.md", "wb") as markdown,
        await anyio.open_file(context.scratch / "result.html", "wb") as html,
    ):
        await html.write(markup.html_start(context.filename or _DEFAULT_FILENAME).encode())
        for count, page in enumerate(done, 1):  # One at a time, so that memory stays flat.
            as_markdown, as_html = await _render_page(context, page)
            await markdown.write(as_markdown)
            await html.write(as_html)
            context.progress(count / len(done))
        await html.write(markup.HTML_END.encode())
    outputs = []
    for kind, path in (("markdown", "result.md"), ("html", "result.html")):
        stored = await _publish(context, path, f"text/{kind}")
        outputs.append(Output(name=kind, kind=kind, path=path, bytes=stored.bytes))
    methods = Counter(page.method for page in done)
    detected = Counter(language for page in done for language in page.languages)
    details = Details(
        source=SourceInfo(plan.format, plan.page_count),
        languages=plan.languages or [name for name, _ in detected.most_common()],
        languages_detected=not plan.languages,
        total_pages=len(done),
        total_blocks=sum(page.blocks for page in done),
        text_layer_pages=methods["text_layer"],
        ocr_pages=methods["ocr"] + methods["mixed"],
        warnings=list(_warnings(done)),
    )
    return Result(outputs=outputs, details=details)


async def _render_page(context: Context[OcrPayload], summary: PageSummary) -> tuple[bytes, bytes]:
    async def read(file: StoredFile | str) -> bytes:
        return await anyio.Path(await context.fetch(file)).read_bytes()

    page = msgspec.json.decode(await read(summary.metadata), type=Page)
    figures = {path: await read(path) for block in page.blocks if (path := block.image_path)}
    return await run_sync(
        lambda: (markup.markdown(page).encode(), markup.html(page, figures).encode())
    )


def _warnings(done: Sequence[PageSummary]) -> Iterator[str]:
    remedy = "Install it, or let TRANSCODER_AUTO_INSTALL fetch it, and read the document again."
    for language in sorted({language for page in done for language in page.missing_languages}):
        pages = _format_pages([page.number for page in done if language in page.missing_languages])
        yield (
            f"The text on {pages} seems to be in the language `{language}`, whose data Tesseract"
            f" lacks, so letters may be wrong. {remedy}"
        )
    if unread := [page.number for page in done if page.lacks_scripts]:
        yield (
            f"Text on {_format_pages(unread)} could not be read, and may be in a script whose"
            f" language data Tesseract lacks. {remedy}"
        )
    if hidden := [page.number for page in done if page.has_hidden_words]:
        yield (
            f"The text layer of {_format_pages(hidden)} has words that cannot be seen, as under a"
            " redaction box. They were left out."
        )
    if poor := [page.number for page in done if page.is_low_confidence and not page.lacks_scripts]:
        yield (
            f"Much of the text on {_format_pages(poor)} could not be read with confidence."
            " Check `languages`, and the quality of the scan."
        )


def _format_pages(pages: Sequence[int]) -> str:
    listed = ", ".join(map(str, pages[:_MAX_PAGES_PER_WARNING]))
    if len(pages) > _MAX_PAGES_PER_WARNING:
        listed += f" and {len(pages) - _MAX_PAGES_PER_WARNING} more"
    return f"page{'s' * (len(pages) > 1)} {listed}"


async def _publish(context: Context[OcrPayload], path: str, content_type: str) -> StoredFile:
    name = Path(path).name
    return await context.publish(
        path, await context.save(context.scratch / name, name), content_type
    )
