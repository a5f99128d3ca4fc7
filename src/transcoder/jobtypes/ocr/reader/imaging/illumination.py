"""Normalises a page to dark text on an even background, for Tesseract's global threshold."""

from PIL import Image, ImageChops, ImageFilter, ImageMath, ImageOps

from transcoder.jobtypes.ocr.reader.imaging import masks

_STRIP_ROWS = 512
_CELLS = 90


def dark_on_light(grey: Image.Image) -> Image.Image:
    """Inverts a page of light text on a dark background."""
    if masks.quantile(masks.subsample(grey), 0.5) >= 128:
        return grey
    # A dark median may be just the desk around a receipt, so the skewness of contrast decides.
    small, _ = masks.downscale(grey)
    counts = ImageChops.subtract(small, masks.blur(small, 8, 8), offset=128).histogram()
    skewness = sum(count * (value - 128) ** 3 for value, count in enumerate(counts))
    return ImageOps.invert(grey) if skewness > 0 else grey


def uneven_background(grey: Image.Image) -> Image.Image | None:
    """A small map of the background's brightness, or None if the page is evenly lit."""
    small, _ = masks.downscale(grey)
    cell = max(1, max(small.size) // _CELLS)
    if min(small.size) < 10 * cell:
        return None
    background = small.reduce(cell).filter(ImageFilter.MaxFilter(5))
    # Only the borders are judged: shadows reach them, and figures seldom do.
    borders = Image.new("L", background.size, 255)
    borders.paste(0, (3, 3, background.width - 3, background.height - 3))
    counts = background.histogram(borders)
    is_even = max(sum(counts[level : level + 20]) for level in range(256)) > 0.9 * sum(counts)
    return None if is_even else background


def normalise_background(grey: Image.Image) -> Image.Image:
    background = uneven_background(grey)
    return grey if background is None else flat_field(grey, masks.blur(background, 1, 1))


def despeckle(grey: Image.Image) -> Image.Image:
    """Removes isolated black pixels, if there are many and the resolution is high enough."""
    if min(grey.size) < 1500:
        return grey
    sample = grey.crop((grey.width // 4, grey.height // 2, grey.width // 2, grey.height // 2 + 300))
    specks = ImageChops.darker(masks.below(sample, 100), masks.above(masks.blur(sample, 1, 1), 215))
    if specks.histogram()[255] < sample.width * sample.height / 3000:
        return grey
    return ImageChops.lighter(grey, masks.above(masks.blur(grey, 1, 1), 185))


def is_grey(image: Image.Image) -> bool:
    red, green, blue = image.reduce(max(1, max(image.size) // 400)).split()
    return not any(
        any(ImageChops.difference(green, other).histogram()[6:]) for other in (red, blue)
    )


def flat_field(grey: Image.Image, background: Image.Image) -> Image.Image:
    """Divides by the background, in strips because the arithmetic takes four bytes a pixel."""
    divisor = background.point(lambda value: max(value, 48))
    result = divisor.resize(grey.size, Image.Resampling.BILINEAR)
    for top in range(0, grey.height, _STRIP_ROWS):
        strip = (0, top, grey.width, min(grey.height, top + _STRIP_ROWS))
        quotient = ImageMath.lambda_eval(
            lambda images: images["foreground"] * 255 / images["background"],
            foreground=grey.crop(strip),
            background=result.crop(strip),
        )
        result.paste(quotient.convert("L"), strip)
    return result


def dark_on_white(patch: Image.Image) -> Image.Image:
    """Stretches a small patch with one background and one text shade to black on white."""
    darkest, background, lightest = (masks.quantile(patch, at) for at in (0.01, 0.5, 0.99))
    foreground = darkest if background - darkest >= lightest - background else lightest
    contrast = foreground - background if abs(foreground - background) > 24 else -255
    return patch.point(lambda value: 255 - 255 * min(max((value - background) / contrast, 0), 1))
