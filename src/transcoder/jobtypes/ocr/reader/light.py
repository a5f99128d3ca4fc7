"""Making a page dark ink on even paper, which is what Tesseract's one threshold needs."""

from PIL import Image, ImageChops, ImageFilter, ImageMath, ImageOps

from transcoder.jobtypes.ocr.reader import masks

_STRIP_ROWS = 512
_CELLS = 90


def dark_on_light(grey: Image.Image) -> Image.Image:
    return ImageOps.invert(grey) if _is_light_on_dark(grey) else grey


def is_uneven(grey: Image.Image) -> bool:
    return _uneven_paper(grey) is not None


def evened(grey: Image.Image) -> Image.Image:
    paper = _uneven_paper(grey)
    return grey if paper is None else divided(grey, masks.blurred(paper, 1, 1))


def despeckled(grey: Image.Image) -> Image.Image:
    """Without a fax's lone black pixels, if it has many, and is fine enough to spare them."""
    if min(grey.size) < 1500:
        return grey
    sample = grey.crop((grey.width // 4, grey.height // 2, grey.width // 2, grey.height // 2 + 300))
    lone = ImageChops.darker(
        masks.below(sample, 100), masks.above(masks.blurred(sample, 1, 1), 215)
    )
    if lone.histogram()[255] < sample.width * sample.height / 3000:
        return grey
    return ImageChops.lighter(grey, masks.above(masks.blurred(grey, 1, 1), 185))


def is_grey(picture: Image.Image) -> bool:
    red, green, blue = picture.reduce(max(1, max(picture.size) // 400)).split()
    return not any(
        any(ImageChops.difference(green, other).histogram()[6:]) for other in (red, blue)
    )


def _is_light_on_dark(grey: Image.Image) -> bool:
    """Ink is the rare extreme. A dark median alone may be the desk around a receipt."""
    if masks.quantile(masks.sampled(grey), 0.5) >= 128:
        return False
    small, _ = masks.reduced(grey)
    counts = ImageChops.subtract(small, masks.blurred(small, 8, 8), offset=128).histogram()
    return sum(count * (value - 128) ** 3 for value, count in enumerate(counts)) > 0


def _uneven_paper(grey: Image.Image) -> Image.Image | None:
    small, _ = masks.reduced(grey)
    cell = max(1, max(small.size) // _CELLS)
    if min(small.size) < 10 * cell:
        return None
    paper = small.reduce(cell).filter(ImageFilter.MaxFilter(5))
    return None if _is_even(paper) else paper


def _is_even(paper: Image.Image) -> bool:
    """Judged at the edges, which a shadow reaches and a figure seldom does."""
    edges = Image.new("L", paper.size, 255)
    edges.paste(0, (3, 3, paper.width - 3, paper.height - 3))
    counts = paper.histogram(edges)
    return max(sum(counts[level : level + 20]) for level in range(256)) > 0.9 * sum(counts)


def divided(grey: Image.Image, paper: Image.Image) -> Image.Image:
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


def dark_on_white(patch: Image.Image) -> Image.Image:
    """For a small part of a page, with one shade of paper and one of ink."""
    darkest, paper, lightest = (masks.quantile(patch, at) for at in (0.01, 0.5, 0.99))
    ink = darkest if paper - darkest >= lightest - paper else lightest
    contrast = ink - paper if abs(ink - paper) > 24 else -255
    return patch.point([255 - 255 * min(max((v - paper) / contrast, 0), 1) for v in range(256)])
