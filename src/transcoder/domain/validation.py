"""Turns msgspec's validation errors into sentences that say what would be accepted."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import inspect

_STEP = re.compile(r"\.([^.\[]+)|\[([0-9]{1,9})\]|\[\.\.\.\]")
_FIELD_FAULT = re.compile(r"Object (contains unknown|missing required) field `(.*)`", re.DOTALL)
# Any other message was raised by a struct's own `__post_init__`.
_TYPE_FAULT = re.compile(r"Expected `|Invalid (enum value|value|UUID|RFC3339)|Number out of range")
_SHOWN_CHARACTERS = 40
_PLAIN_TYPES: Mapping[type[inspect.Type], str] = {
    inspect.BoolType: "true or false",
    inspect.UUIDType: "a UUID",
    inspect.DateTimeType: "a time such as 2026-03-01T12:00:00Z",
    inspect.DateType: "a day such as 2026-03-01",
    inspect.DictType: "an object",
}
_rules: dict[str, str] = {}


def described(pattern: str, rule: str) -> str:
    """Returns `pattern`. Text that does not match it is told that it "must be" `rule`."""
    _rules[pattern] = rule
    return pattern


def explain(message: str, value: Any, annotation: Any, name: str = "") -> str:
    """`message` came from converting `value`, which is called `name`, to `annotation`."""
    cause, _, path = message.partition(" - at `$")
    place, kinds = f"{name}{path[:-1]}".lstrip("."), _members(inspect.type_info(annotation))
    for step in _STEP.finditer(path[:-1]):
        kinds, value = _descend(kinds, value, step[1] or (int(step[2]) if step[2] else None))
    prefix = f"{place}." if place else ""
    if fault := _FIELD_FAULT.fullmatch(cause):
        field, known = fault[2], _fields(kinds, value)
        if fault[1] == "contains unknown":
            return unknown_field(field, known, prefix)
        expected = _expected(known.get(field, ()))
        return f"`{prefix}{field}` is missing{expected and f'. It must be {expected}'}."
    subject = f"`{place}`" if place else "The value"
    if _TYPE_FAULT.match(cause) and (expected := _expected(kinds)):
        # Free text is not repeated, since it may be a secret.
        if isinstance(value, str) and expected.startswith("one of"):
            expected += f", and is {_clipped(value)!r}"
        elif ", got `" in cause and type(value) in (str, int, float):  # Or "720" would look right.
            found = "text" if isinstance(value, str) else f"the number {_clipped(str(value))}"
            expected += f", and is {found}"
        return f"{subject} must be {expected}."
    return f"{subject} is not valid: {cause.rstrip('.')}."


def unknown_field(name: str, known: Iterable[str], prefix: str = "") -> str:
    return f"`{prefix}{_clipped(name)}` is an unknown field. {advice(name, known)}"


def advice(wrong: str, names: Iterable[str]) -> str:
    by_lower = {name.lower(): name for name in names}
    if near := difflib.get_close_matches(_clipped(wrong).lower(), by_lower, n=1, cutoff=0.75):
        return f"Did you mean `{by_lower[near[0]]}`?"
    return f"Use any of: {', '.join(by_lower.values())}." if by_lower else "Leave it out."


def _members(kind: inspect.Type) -> Sequence[inspect.Type]:
    if isinstance(kind, inspect.Metadata):
        return _members(kind.type)
    if isinstance(kind, inspect.UnionType):
        return [member for each in kind.types for member in _members(each)]
    return [] if isinstance(kind, inspect.NoneType) else [kind]


def _descend(
    kinds: Sequence[inspect.Type], value: Any, step: str | int | None
) -> tuple[Sequence[inspect.Type], Any]:
    """The types and the value of a field or an item. msgspec does not name a dict's key."""
    if isinstance(step, str) and isinstance(value, dict):
        return _fields(kinds, value).get(step, ()), value.get(step)
    for kind in kinds:
        if isinstance(kind, inspect.CollectionType) and isinstance(step, int):
            is_there = isinstance(value, list) and step < len(value)
            return _members(kind.item_type), value[step] if is_there else None
    return (), None


def _fields(kinds: Sequence[inspect.Type], value: Any) -> dict[str, Sequence[inspect.Type]]:
    structs = [kind for kind in kinds if isinstance(kind, inspect.StructType)]
    fields: dict[str, Sequence[inspect.Type]] = {}
    if structs and (tag_field := structs[0].tag_field):
        fields[tag_field] = [inspect.LiteralType(tuple(str(each.tag) for each in structs))]
        if isinstance(value, dict) and tag_field in value:
            structs = [each for each in structs if each.tag == value[tag_field]]
    for struct in structs[:1]:
        fields |= {field.encode_name: _members(field.type) for field in struct.fields}
    return fields


def _expected(kinds: Sequence[inspect.Type]) -> str:
    """Empty if one of the types has no description."""
    phrases = dict.fromkeys(map(_phrase, kinds))
    return ", or ".join(phrases) if all(phrases) else ""


def _phrase(kind: inspect.Type) -> str:
    match kind:
        case inspect.LiteralType(values=(only,)):
            return str(only)
        case inspect.LiteralType():
            return f"one of {', '.join(map(str, kind.values))}"
        case inspect.EnumType():
            return f"one of {', '.join(str(each.value) for each in kind.cls)}"
        case inspect.IntType() | inspect.FloatType():
            noun = "a whole number" if isinstance(kind, inspect.IntType) else "a number"
            multiple = f" that is a multiple of {kind.multiple_of}" if kind.multiple_of else ""
            return f"{noun}{_bounds(kind)}{multiple}"
        case inspect.StrType():
            rule = _rules.get(kind.pattern, f"text like {kind.pattern}") if kind.pattern else "text"
            return f"{rule}{_length(kind, 'characters')}"
        case inspect.CollectionType():
            return f"a list{_length(kind, 'entries')}"
        case inspect.StructType():
            return f"an object{_contents(kind)}"
    return _PLAIN_TYPES.get(type(kind), "")


def _contents(kind: inspect.StructType) -> str:
    required = [field.encode_name for field in kind.fields if field.required]
    if needed := [kind.tag_field] if kind.tag_field else required:
        return f" with {' and '.join(f'`{name}`' for name in needed)}"
    return f" (its fields: {', '.join(field.encode_name for field in kind.fields)})"


def _bounds(kind: inspect.IntType | inspect.FloatType) -> str:
    if kind.ge is not None and kind.le is not None:
        return f" from {kind.ge:.16g} to {kind.le:.16g}"
    limits = {"at least": kind.ge, "over": kind.gt, "at most": kind.le, "under": kind.lt}
    stated = [f"{word} {limit:.16g}" for word, limit in limits.items() if limit is not None]
    return f" that is {' and '.join(stated)}" if stated else ""


def _length(kind: inspect.StrType | inspect.CollectionType, unit: str) -> str:
    if kind.max_length is None:
        return f" ({kind.min_length} or more {unit})" if kind.min_length else ""
    return f" ({f'{kind.min_length} to' if kind.min_length else 'up to'} {kind.max_length} {unit})"


def _clipped(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."
