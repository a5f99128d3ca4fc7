"""Making a page dark ink on even paper, which is what Tesseract's one threshold needs."""

from PIL import Image, ImageChops, ImageFilter, ImageMath, ImageOps

from transcoder.jobtypes.ocr.reader import masks

_STRIP_ROWS = 512
_CELLS = 90


def dark_on_light(grey: Image.Image) -> Image.Image:
    return ImageOps.invert(grey) if _is_light_on_dark(masks.reduced(grey)[0]) else grey


def evened(grey: Image.Image) -> Image.Image:
    small, _ = masks.reduced(grey)
    cell = max(1, max(small.size) // _CELLS)
    if min(small.size) < 10 * cell:
        return grey
    paper = small.reduce(cell).filter(ImageFilter.MaxFilter(5))
    return grey if _is_even(paper) else _divided(grey, masks.blurred(paper, 1, 1))


def is_grey(picture: Image.Image) -> bool:
    red, green, blue = picture.reduce(max(1, max(picture.size) // 400)).split()
    return not any(
        any(ImageChops.difference(green, other).histogram()[6:]) for other in (red, blue)
    )


def _is_light_on_dark(small: Image.Image) -> bool:
    """Ink is the rare extreme. A dark median alone may be the desk around a receipt."""
    if masks.quantile(small, 0.5) >= 128:
        return False
    counts = ImageChops.subtract(small, masks.blurred(small, 8, 8), offset=128).histogram()
    return sum(count * (value - 128) ** 3 for value, count in enumerate(counts)) > 0


def _is_even(paper: Image.Image) -> bool:
    """Judged at the edges, which a shadow reaches and a figure seldom does."""
    edges = Image.new("L", paper.size, 255)
    edges.paste(0, (3, 3, paper.width - 3, paper.height - 3))
    counts = paper.histogram(edges)
    return max(sum(counts[level : level + 20]) for level in range(256)) > 0.9 * sum(counts)


def _divided(grey: Image.Image, paper: Image.Image) -> Image.Image:
    """By strips, since the arithmetic takes four bytes a pixel."""
    result = paper.point(lambda value: max(value, 48)).resize(grey.size, Image.Resampling.BILINEAR)
    for top in range(0, grey.height, _STRIP_ROWS):
        strip = (0, top, grey.width, min(grey.height, top + _STRIP_ROWS))
        quotient = ImageMath.lambda_eval(
            lambda images: images["ink"] * 255 / images["paper"],
            ink=grey.crop(strip),
            paper=result.crop(strip),
        )
        result.paste(quotient.convert("L"), strip)
    return result
