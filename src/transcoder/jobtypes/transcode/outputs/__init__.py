"""One module for each kind of output.

A kind is a subclass of `base.OutputRequest`, in the module of its name. It holds its request
fields, their validation, the renditions that it needs, how it is packaged and its entry in the
result. To add a kind, write its module and add it to `_KINDS`. `tracks`, `text`, `muxing` and
`frames` hold what several kinds share.
"""

import operator
from functools import reduce
from importlib import import_module
from typing import TYPE_CHECKING, TypeAlias

from transcoder.jobtypes.transcode.outputs.base import OutputRequest

_KINDS = (
    "video",
    "hls",
    "audio",
    "poster",
    "sprites",
    "preview",
    "subtitles",
    "transcript",
    "chapters",
)

if TYPE_CHECKING:
    AnyOutput: TypeAlias = OutputRequest
else:  # msgspec needs the union, to choose the class by `kind`.
    _classes = (getattr(import_module(f"{__name__}.{kind}"), kind.title()) for kind in _KINDS)
    AnyOutput = reduce(operator.or_, _classes)
