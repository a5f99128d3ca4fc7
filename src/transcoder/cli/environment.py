"""Reads each field of a settings struct from the variable of its name."""

import os
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, inspect

from transcoder.cli.flags import variable
from transcoder.cli.units import quantity_of
from transcoder.domain.errors import SetupError
from transcoder.domain.validation import explain

S = TypeVar("S", bound=Struct)

_BOOLEANS = {"yes": "true", "on": "true", "no": "false", "off": "false"}


def load(struct: type[S]) -> S:
    """An empty variable counts as unset."""
    values = {}
    for field in msgspec.structs.fields(struct):
        name = variable(field.name)
        if text := os.environ.get(name, "").strip():
            values[field.name] = _convert(field.name, field.type, text)
    return struct(**values)


def describe(annotation: Any) -> str:
    metas = getattr(annotation, "__metadata__", ())
    return " ".join(meta.description for meta in metas if getattr(meta, "description", None))


def _convert(name: str, annotation: Any, text: str) -> Any:
    quantity = quantity_of(name)
    value = quantity.plain(text) if quantity else _parse(_kind(annotation), text)
    try:
        return msgspec.convert(value, annotation, strict=False, dec_hook=_decode_path)
    except msgspec.ValidationError as error:
        shown = "" if name.endswith(("_url", "_key", "_secret")) else f" ({text!r})"
        # Without the value, which is shown once or not at all.
        rule = explain(str(error), None, annotation, "value")
        rule = re.sub(r"^`value(.*?)`", lambda found: "Each item" if found[1] else "It", rule)
        advice = [rule, quantity.accepted if quantity else "", describe(annotation)]
        raise SetupError(
            f"{variable(name)} is not valid{shown}. {' '.join(filter(None, advice))}"
        ) from None


def _kind(annotation: Any) -> inspect.Type:
    kind = inspect.type_info(getattr(annotation, "__origin__", annotation))
    return kind.types[0] if isinstance(kind, inspect.UnionType) else kind


def _parse(kind: inspect.Type, text: str) -> Any:
    if isinstance(kind, inspect.VarTupleType):
        return [item for item in re.split(r"[,\s]+", text) if item]
    if isinstance(kind, inspect.BoolType | inspect.LiteralType):
        is_flag = isinstance(kind, inspect.BoolType)
        return _BOOLEANS.get(text.lower(), text) if is_flag else text.lower()
    return text


def _decode_path(type: type, value: Any) -> Path:
    if type is not Path:
        raise NotImplementedError
    return Path(value).expanduser()
