"""Which way a page's lines run, judged without reading them."""

from collections.abc import Sequence
from itertools import pairwise

from PIL import Image

from transcoder.jobtypes.ocr.reader import masks
from transcoder.jobtypes.ocr.reader.words import Box

_MOST_DEGREES = 20


def measure(ink: Image.Image) -> tuple[float, bool]:
    """Lines of text give the sharpest profile when they are seen end on."""
    if (box := ink.getbbox()) is None:
        return 0, False
    ink = ink.crop(box)
    rough = ink.reduce(2)
    rough.thumbnail((360, 360))
    scores = {d: _sharpness(rough, d) for d in range(-_MOST_DEGREES, _MOST_DEGREES + 1, 2)}
    near = max(scores, key=lambda degrees: max(scores[degrees]))
    level = _sharpness(ink, 0)
    best, score = 0.0, level
    for step in (0, 1, 0.5, 0.25):
        for degrees in (best - step, best + step) if step else (near,):
            if degrees and max(found := _sharpness(ink, degrees)) > max(score):
                best, score = degrees, found
        if not best and step == 1:
            break
    if max(score) < 1.3 * max(level):  # Nothing stands out, as in a photograph.
        best, score = 0, level
    return best, score[1] > score[0]


def turned(picture: Image.Image, clockwise: int) -> Image.Image:
    return picture.rotate(-clockwise, expand=True) if clockwise else picture


def levelled(picture: Image.Image, degrees: float) -> Image.Image:
    """A slight skew keeps the page's size: its corners are only margin."""
    bands = masks.sampled(picture).split()
    fill = tuple(masks.quantile(band, 0.6) for band in bands)
    return picture.rotate(
        degrees, Image.Resampling.BILINEAR, expand=abs(degrees) > 3, fillcolor=fill
    )


def hangs_down(grey: Image.Image, lines: Sequence[Box]) -> bool:
    """A hint of an upside-down page: in Latin script more letters rise than descend."""
    balance = 0
    for line in lines:
        strip = grey.crop(line.grown(0, 0.6 * line.height).pixels(grey.size))
        ink = masks.inked(strip, 0.02, 0.9)
        rows = ink.resize((1, ink.height), Image.Resampling.BOX).tobytes()
        body = [y for y, amount in enumerate(rows) if amount >= max(rows) / 2]
        balance += sum(rows[body[-1] + 2 :]) - sum(rows[: max(0, body[0] - 1)])
    return balance > 0


def _sharpness(ink: Image.Image, degrees: float) -> tuple[float, float]:
    """Of the profile of the rows, and of the columns."""
    ink = ink.rotate(degrees, expand=True) if degrees else ink
    width, height = ink.size
    rows, columns = ink.reduce((width, 1)).tobytes(), ink.reduce((1, height)).tobytes()
    return _roughness(rows) * width**2, _roughness(columns) * height**2


def _roughness(profile: bytes) -> float:
    return sum((one - next) ** 2 for one, next in pairwise(b"\0" + profile + b"\0"))
