"""Reads each field of a settings struct from the variable of its name."""

import os
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, inspect

from transcoder.cli.flags import variable
from transcoder.domain.errors import SetupError

S = TypeVar("S", bound=Struct)

_SIZE = re.compile(r"([0-9][0-9_]*(?:\.[0-9]+)?) ?(?:([kmgt])(i?))?b?", re.IGNORECASE)
_BOOLEANS = {"yes": "true", "on": "true", "no": "false", "off": "false"}


def load(struct: type[S]) -> S:
    """An empty variable counts as unset."""
    values = {}
    for field in msgspec.structs.fields(struct):
        name = variable(field.name)
        if text := os.environ.get(name, "").strip():
            try:
                value = _parse(field.name, _kind(field.type), text)
                values[field.name] = msgspec.convert(
                    value, field.type, strict=False, dec_hook=_decode_path
                )
            except msgspec.ValidationError as error:
                shown = "" if name.endswith(("_URL", "_KEY", "_SECRET")) else f" ({text!r})"
                raise SetupError(
                    f"{name} is not valid{shown}. {error}: correct it. {describe(field.type)}"
                ) from None
    return struct(**values)


def describe(annotation: Any) -> str:
    metas = getattr(annotation, "__metadata__", ())
    return " ".join(meta.description for meta in metas if getattr(meta, "description", None))


def _kind(annotation: Any) -> inspect.Type:
    kind = inspect.type_info(getattr(annotation, "__origin__", annotation))
    return kind.types[0] if isinstance(kind, inspect.UnionType) else kind


def _parse(name: str, kind: inspect.Type, text: str) -> Any:
    if isinstance(kind, inspect.VarTupleType):
        return [item for item in re.split(r"[,\s]+", text) if item]
    if isinstance(kind, inspect.BoolType | inspect.LiteralType):
        is_flag = isinstance(kind, inspect.BoolType)
        return _BOOLEANS.get(text.lower(), text) if is_flag else text.lower()
    if name.endswith("_bytes") and (size := _SIZE.fullmatch(text)):
        power = " kmgt".index((size[2] or " ").lower())
        return round(float(size[1].replace("_", "")) * (1024 if size[3] else 1000) ** power)
    return text


def _decode_path(type: type, value: Any) -> Path:
    if type is not Path:
        raise NotImplementedError
    return Path(value).expanduser()
