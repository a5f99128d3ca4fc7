"""PNG, JPEG, WebP and TIFF."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from PIL import ExifTags, Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from transcoder.domain.errors import JobFailed
from transcoder.jobtypes.ocr.reader.formats.document import RenderedPage, check_size
from transcoder.jobtypes.ocr.settings import Settings

_THUMBNAIL_OR_MASK = 0b101  # In a TIFF's NewSubfileType.
_BAD_DATA = (OSError, ValueError, SyntaxError, TypeError, LookupError, EOFError, struct.error)


class ImageDocument:
    def __init__(self, path: Path, format: str, settings: Settings) -> None:
        self.format = format
        self._settings = settings
        self._bytes = path.stat().st_size
        self._frames: list[int] = []
        self._remaining_frames = self._page_frames()
        if format == "webp":
            from PIL import WebPImagePlugin  # noqa: F401  # Otherwise Pillow loads every plug-in.
        with self._decoding():
            self._image = Image.open(path, formats=[format.upper()])

    def page_count(self) -> int:
        with self._decoding():
            self._frames += self._remaining_frames
        return len(self._frames)

    def check(self, number: int) -> None:
        with self._decoding():
            while len(self._frames) < number:
                self._frames.append(next(self._remaining_frames))
            self._image.seek(self._frames[number - 1])
            check_size(number, *self._square_size(), self._settings)
            if isinstance(self._image, TiffImagePlugin.TiffImageFile):
                tags = self._image.tag_v2
                starts = tags.get(TiffImagePlugin.STRIPOFFSETS, ())
                lengths = tags.get(TiffImagePlugin.STRIPBYTECOUNTS, ())
                if any(a + b > self._bytes for a, b in zip(starts, lengths, strict=False)):
                    raise EOFError(f"it ends within page {number}")

    def render(self, number: int, *, with_text: bool) -> RenderedPage:
        self.check(number)
        image: Image.Image = self._image
        with self._decoding():
            size = self._square_size()
            is_stretched, original = size != image.size, image.size
            image.load()
        with suppress(*_BAD_DATA):  # With broken EXIF, orientation detection takes over.
            ImageOps.exif_transpose(image, in_place=True)
        image = _to_l_or_rgb(image)
        if is_stretched:
            image = image.resize(size if image.size == original else size[::-1])
        return RenderedPage(image)

    def close(self) -> None:
        self._image.close()

    def _page_frames(self) -> Iterator[int]:
        """Only a TIFF has pages. Other formats' frames are an animation, or a depth map."""
        yield 0
        if isinstance(self._image, TiffImagePlugin.TiffImageFile):
            for frame in count(1):
                try:
                    self._image.seek(frame)
                except EOFError:
                    return
                if not self._image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & _THUMBNAIL_OR_MASK:
                    yield frame

    def _square_size(self) -> tuple[int, int]:
        """The size with square pixels. A fax has twice the dpi horizontally as vertically."""
        width, height = self._image.size
        across, down = (float(value) for value in self._image.info.get("dpi", (1, 1)))
        if across > 0 and down > 0 and 1.2 < max(across / down, down / across) < 5:
            finest = max(across, down)
            return round(width * finest / across), round(height * finest / down)
        return width, height

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        Image.MAX_IMAGE_PIXELS = None  # `check` applies the operator's limit.
        try:
            with warnings.catch_warnings():
                if self.format == "tiff":  # If truncated, Pillow only warns and drops pages.
                    warnings.filterwarnings("error", "Corrupt EXIF data|Truncated File Read")
                yield
        except (*_BAD_DATA, UserWarning) as error:
            if isinstance(error, OSError) and error.errno is not None:
                raise  # The disk failed, not the file.
            cause = "" if isinstance(error, UnidentifiedImageError) else f" ({error})"
            raise JobFailed(
                "input_damaged", f"The {self.format.upper()} file is damaged or cut short{cause}."
            ) from error


def _to_l_or_rgb(image: Image.Image) -> Image.Image:
    """Converts any mode to 8-bit L or RGB."""
    if image.mode.startswith(("I", "F")):
        # `convert` would clip at 255, and a scanner may use 10, 12 or 16 of the bits.
        wide = image.convert("F")
        brightest = wide.getextrema()[1]
        assert not isinstance(brightest, tuple)
        return wide.point(lambda value: value * (255 / max(brightest, 1e-9))).convert("L")
    if image.mode == "LAB":
        return image.getchannel("L")
    if image.has_transparency_data:
        return _flatten_alpha(image.convert("RGBA"))
    mode = "L" if image.mode in ("1", "L") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _flatten_alpha(image: Image.Image) -> Image.Image:
    """Composites on white, or on black if all the opaque pixels are nearly white."""
    alpha = image.getchannel("A")
    visible = image.convert("L").histogram(alpha.point(lambda value: 255 * (value > 127)))
    is_light = not any(visible[:200]) and 0 < sum(visible) < image.width * image.height / 2
    background = Image.new("RGB", image.size, "black" if is_light else "white")
    background.paste(image, mask=alpha)
    return background
