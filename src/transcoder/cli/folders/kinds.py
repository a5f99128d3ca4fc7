"""Which files a job type takes. The service decides by content, but only after an upload."""

from pathlib import Path

_VIDEO = """
    264 265 266 3g2 3gp 3gpp asf av1 avi dav dif divx dv dvr-ms f4v flv gxf h264 h265 h266 hevc ivf
    m1v m2p m2t m2ts m2v m4v mk3d mkv mov mp4 mpe mpeg mpg mqv mxf nut obu ogm ogv qt rm rmvb tod tp
    trp vc1 vob vro vvc webm wmv wtv y4m
"""
_AUDIO = """
    aac ac3 aif aifc aiff amr ape au bwf caf dsf dts dtshd eac3 ec3 flac m4a m4b m4r mka mp2 mp3 mpa
    mpc oga ogg opus ra spx tak thd tta voc w64 wav weba wma wv
"""
_MEDIA = frozenset(f".{each}" for each in (_VIDEO + _AUDIO).split())
_MEDIA_OR_SOURCE_CODE = (".ts", ".mts", ".mod")
_PERHAPS_ANIMATED = (".gif", ".apng", ".webp")
_DOCUMENTS = (".pdf", ".png", ".jpg", ".jpeg", ".jfif", ".webp", ".tif", ".tiff")
_DOCUMENT_TYPES = ("application/pdf", "image/png", "image/jpeg", "image/webp", "image/tiff")
_SYSTEM_NAMES = (
    *("$recycle.bin", "system volume information", "thumbs.db", "desktop.ini"),
    *("__macosx", "lost+found", "@eadir", "#recycle"),
)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def why_not_taken(path: Path, job_type: str) -> str | None:
    """A plug-in's job type takes every file."""
    if job_type == "transcode" and not _is_media(path):
        return "not video or audio"
    if job_type == "ocr" and not _is_document(path):
        return "not a PDF or an image"
    return None


def _is_media(path: Path) -> bool:
    suffix = extension(path)
    if suffix in _MEDIA_OR_SOURCE_CODE:
        return b"\0" in _head(path)
    if suffix in _PERHAPS_ANIMATED:
        return _is_animated(path)
    return suffix in _MEDIA if suffix else _content_type(path).startswith(("video/", "audio/"))


def _is_document(path: Path) -> bool:
    suffix = extension(path)
    return suffix in _DOCUMENTS if suffix else _content_type(path) in _DOCUMENT_TYPES


def extension(path: Path) -> str:
    """In lower case. `1. Welcome` has none."""
    return "" if " " in path.suffix else path.suffix.lower()


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def _content_type(path: Path) -> str:
    import chardet

    return chardet.detect(_head(path))["mime_type"] or ""


def _is_animated(path: Path) -> bool:
    from PIL import Image

    with path.open("rb") as file:
        try:
            return getattr(Image.open(file, formats=("GIF", "PNG", "WEBP")), "is_animated", False)
        except Exception:  # Pillow has no one error for a damaged image.
            return False
