"""Decodes an image to raw, upright sRGB with alpha.

Its arguments are the image, the file to write and the most pixels. It prints the width and the
height, or why the image cannot be used.
"""

import io
import sys
from pathlib import Path

from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from transcoder.media.errors import BadImage


def main() -> None:
    source, target, max_pixels = sys.argv[1:]
    try:
        image = _read_rgba(Path(source), int(max_pixels))
    except BadImage as fault:
        print(fault)
    else:
        Path(target).write_bytes(image.tobytes())
        print(*image.size)


def _read_rgba(path: Path, max_pixels: int) -> Image.Image:
    """Of an animation, the first frame."""
    try:
        with Image.open(path, formats=("PNG", "JPEG", "WEBP")) as stored:
            if stored.width * stored.height > max_pixels:
                raise Image.DecompressionBombError
            return _to_rgba(ImageOps.exif_transpose(stored))
    except Image.DecompressionBombError:
        raise BadImage(f"has more than {max_pixels:,} pixels") from None
    except UnidentifiedImageError:
        raise BadImage("is not a PNG, JPEG or WebP image") from None
    except (OSError, SyntaxError, ValueError) as error:
        if isinstance(error, OSError) and error.errno:  # The disk's fault, and not the file's.
            raise
        raise BadImage("is damaged or cut off") from None


def _to_rgba(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey, and not scale it.
        image = image.point(lambda level: level / 257).convert("L")
    if image.mode != "CMYK":
        image = image.convert("RGBA")
    if profile:
        try:
            srgb = ImageCms.createProfile("sRGB")
            mode = "RGB" if image.mode == "CMYK" else "RGBA"
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            image = ImageCms.profileToProfile(image, source, srgb, outputMode=mode) or image
        except (OSError, ImageCms.PyCMSError):
            pass  # As in a browser, a profile that does not fit the image is ignored.
    return image.convert("RGBA")


if __name__ == "__main__":
    main()
