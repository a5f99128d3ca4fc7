"""Skew and orientation from projection profiles, without recognition."""

from collections.abc import Sequence
from itertools import pairwise

from PIL import Image

from transcoder.jobtypes.ocr.reader.boxes import Box
from transcoder.jobtypes.ocr.reader.imaging import masks

_MAX_DEGREES = 20


def find_skew(mask: Image.Image) -> tuple[float, bool]:
    """The anticlockwise angle that deskews the page, and whether its lines are vertical.

    The projection profile is sharpest at the angle of the text lines.
    """
    if (box := mask.getbbox()) is None:
        return 0, False
    mask = mask.crop(box)
    coarse = mask.reduce(2)
    coarse.thumbnail((360, 360))
    scores = {d: _profile_scores(coarse, d) for d in range(-_MAX_DEGREES, _MAX_DEGREES + 1, 2)}
    near = max(scores, key=lambda degrees: max(scores[degrees]))
    unrotated = _profile_scores(mask, 0)
    best, score = 0.0, unrotated
    for step in (0, 1, 0.5, 0.25):
        for degrees in (best - step, best + step) if step else (near,):
            if degrees and max(found := _profile_scores(mask, degrees)) > max(score):
                best, score = degrees, found
        if not best and step == 1:
            break
    if max(score) < 1.3 * max(unrotated):  # No clear peak, as in a photograph.
        best, score = 0, unrotated
    return best, score[1] > score[0]


def rotated(image: Image.Image, clockwise: int) -> Image.Image:
    return image.rotate(-clockwise, expand=True) if clockwise else image


def deskew(image: Image.Image, degrees: float) -> Image.Image:
    """For a slight skew the size is kept, since the cropped corners are only margin."""
    bands = masks.subsample(image).split()
    fill = tuple(masks.quantile(band, 0.6) for band in bands)
    return image.rotate(degrees, Image.Resampling.BILINEAR, expand=abs(degrees) > 3, fillcolor=fill)


def looks_upside_down(grey: Image.Image, lines: Sequence[Box]) -> bool:
    """Only a hint: upright Latin text has more ascenders than descenders."""
    balance = 0
    for line in lines:
        strip = grey.crop(line.padded(0, 0.6 * line.height).pixels(grey.size))
        mask = masks.binarise(strip, 0.02, 0.9)
        rows = mask.resize((1, mask.height), Image.Resampling.BOX).tobytes()
        body = [y for y, amount in enumerate(rows) if amount >= max(rows) / 2]
        balance += sum(rows[body[-1] + 2 :]) - sum(rows[: max(0, body[0] - 1)])
    return balance > 0


def _profile_scores(mask: Image.Image, degrees: float) -> tuple[float, float]:
    """The sharpness of the row profile and of the column profile."""
    mask = mask.rotate(degrees, expand=True) if degrees else mask
    width, height = mask.size
    rows, columns = mask.reduce((width, 1)).tobytes(), mask.reduce((1, height)).tobytes()
    return _differential_square_sum(rows) * width**2, _differential_square_sum(columns) * height**2


def _differential_square_sum(profile: bytes) -> float:
    return sum((one - next) ** 2 for one, next in pairwise(b"\0" + profile + b"\0"))
