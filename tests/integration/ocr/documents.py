"""Documents with known text, drawn with fonts that come in Python packages."""

import io
import random
from difflib import SequenceMatcher

import pymupdf_fonts
import pypdfium2
from PIL import Image, ImageDraw, ImageFilter
from reportlab import rl_config
from reportlab.lib.pagesizes import letter
from reportlab.lib.utils import ImageReader, simpleSplit
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas

rl_config.useA85 = False  # Images are stored as a scanner stores them.
pdfmetrics.registerFont(TTFont("Vera", "Vera.ttf"))
pdfmetrics.registerFont(TTFont("VeraBd", "VeraBd.ttf"))
# Fira has Cyrillic, Greek and more, which Vera lacks.
pdfmetrics.registerFont(TTFont("Fira", io.BytesIO(pymupdf_fonts.myfont("figo"))))

WIDTH, HEIGHT = letter
MARGIN = 72
CARD = (420, 300)  # A small page, which is quick to read.

_WORDS = """harbour lantern morning river bridge garden window market winter journey between quiet
    yellow station letter mountain village carried opened watched across before under people evening
    kitchen silver orchard weather number history engine paper music travel question animal forest
    the of and a to in was with for that from every small about after 1874 42"""


def prose(seed, sentences):
    rng = random.Random(seed)
    made = (" ".join(rng.choices(_WORDS.split(), k=rng.randint(7, 14))) for _ in range(sentences))
    return " ".join(f"The {sentence}." for sentence in made)


class Writer:
    """Draws a PDF, and keeps each page's blocks of text in reading order."""

    def __init__(self, path, size=letter, **options):
        self.path = path
        self.canvas = Canvas(str(path), size, invariant=True, **options)
        self.pages = [[]]
        self.size = size
        self.margin = MARGIN if size[0] > 500 else 30
        self.y = size[1] - self.margin

    def text(self, text, x=None, width=None, size=11, font="Vera", after=9, mode=None):
        x = self.margin if x is None else x
        self.canvas.setFont(font, size)
        for line in simpleSplit(text, font, size, width or self.size[0] - self.margin - x):
            self.y -= 1.35 * size
            self.canvas.drawString(x, self.y, line, mode=mode)
        self.y -= after
        self.pages[-1].append(text)
        return self

    def heading(self, text, size=22):
        return self.text(text, size=size, font="VeraBd", after=14)

    def columns(self, *columns, gutter=22, size=10):
        width = (self.size[0] - 2 * self.margin + gutter) / len(columns) - gutter
        top = bottom = self.y
        for number, paragraphs in enumerate(columns):
            self.y = top
            for paragraph in paragraphs:
                self.text(paragraph, self.margin + number * (width + gutter), width, size)
            bottom = min(bottom, self.y)
        self.y = bottom - 8
        return self

    def image(self, image, width, height):
        self.y -= height + 10
        self.canvas.drawImage(ImageReader(image), self.margin, self.y, width, height)
        self.y -= 14
        return self

    def table(self, rows, widths, is_ruled):
        self.canvas.setFont("Vera", 10)
        edges = [self.margin + sum(widths[:count]) for count in range(len(widths) + 1)]
        heights = [self.y - 6 - 20 * count for count in range(len(rows) + 1)]
        for row, y in zip(rows, heights[1:], strict=True):
            for cell, x in zip(row, edges, strict=False):
                self.canvas.drawString(x + 6, y + 6, cell)
        if is_ruled:
            self.canvas.grid(edges, heights)
        self.y = heights[-1] - 16
        self.pages[-1].append("\n".join(map("\t".join, rows)))
        return self

    def turn(self, degrees):
        """What follows is drawn turned anticlockwise, on a page that claims to be upright."""
        width, height = self.size
        self.canvas.setPageSize((height, width) if degrees % 180 else self.size)
        origin = {90: (height, 0), 180: (width, height), 270: (0, width)}[degrees]
        self.canvas.translate(*origin)
        self.canvas.rotate(degrees)
        return self

    def next_page(self):
        self.canvas.showPage()
        self.canvas.setPageSize(self.size)
        self.pages.append([])
        self.y = self.size[1] - self.margin
        return self

    def save(self):
        self.canvas.showPage()
        self.canvas.save()
        return self

    @property
    def all_text(self):
        return " ".join(block for page in self.pages for block in page)


def landscape_image():
    image = Image.linear_gradient("L").resize((900, 500)).convert("RGB")
    image = Image.blend(image, Image.new("RGB", image.size, (70, 130, 200)), 0.7)
    draw = ImageDraw.Draw(image)
    draw.ellipse((640, 60, 780, 200), (250, 210, 60))
    draw.polygon([(0, 500), (260, 170), (450, 400), (600, 280), (900, 500)], (40, 100, 50))
    return image.filter(ImageFilter.GaussianBlur(1))


def report(path, sentences=5):
    """Ten pages with headings, columns, a figure on the third, and the seventh sideways."""
    writer = Writer(path)
    for page in range(1, 11):
        texts = [prose(10 * page + number, sentences) for number in range(6)]
        if page > 1:
            writer.next_page()
        if page == 7:
            writer.turn(90)
        writer.heading(f"Chapter {page} of the Harbour Report")
        if page == 3:
            writer.text(texts[0]).image(landscape_image(), 324, 180).text(texts[1])
        elif page % 2:
            for text in texts[:5]:
                writer.text(text)
        else:
            writer.text(texts[0]).columns(texts[1:4], texts[4:])
    return writer.save()


def render_pages(pdf, dpi=300):
    """Each page as a grey image."""
    with pypdfium2.PdfDocument(pdf) as document:
        scale = dpi / 72 * (1 - 1e-7)
        return [page.render(scale, grayscale=True).to_pil().copy() for page in document]


def scanned(images, path, dpi=300):
    """A PDF of these images, with no text layer."""
    canvas = Canvas(str(path), invariant=True)
    for image in images:
        size = [side * 72 / dpi for side in image.size]
        jpeg = io.BytesIO()
        image.save(jpeg, "JPEG", quality=85)
        canvas.setPageSize(size)
        canvas.drawImage(ImageReader(jpeg), 0, 0, *size)
        canvas.showPage()
    canvas.save()
    return path


def as_tiff(path, pages, **options):
    pages[0].save(path, save_all=True, append_images=pages[1:], **options)
    return path


def error_rate(truth, read):
    """The share of characters to change. It is never below the edit distance's."""
    truth, read = truth.split(), read.split()
    errors = 0
    for kind, a, b, c, d in SequenceMatcher(None, truth, read, autojunk=False).get_opcodes():
        if kind != "equal":
            one, other = "".join(f"{w} " for w in truth[a:b]), "".join(f"{w} " for w in read[c:d])
            edits = SequenceMatcher(None, one, other, autojunk=False).get_opcodes()
            errors += sum(max(j - i, m - k) for tag, i, j, k, m in edits if tag != "equal")
    return errors / len(" ".join(truth))
