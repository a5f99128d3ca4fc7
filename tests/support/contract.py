"""Tells what a client of one OpenAPI document would lose under another."""

_PROSE = {"description", "summary", "title", "example", "examples", "tags", "info"}
_UPPER = {"maximum", "exclusiveMaximum", "maxLength", "maxItems"}
_LOWER = {"minimum", "exclusiveMinimum", "minLength", "minItems"}
_NARROWING = _UPPER | _LOWER | {"pattern", "enum"}


def breaking_changes(old, new, at=""):
    """All that the old one says must still hold, and no request may need more than it did."""
    if isinstance(old, list) and isinstance(new, list):
        old, new = _by_identity(old), _by_identity(new)
        if at.endswith("/parameters"):
            yield from (f"{at}/{k} is new and required" for k in new if _is_demand(k, old, new))
    if not (isinstance(old, dict) and isinstance(new, dict)):
        if old != new:
            yield f"{at} changed from {old!r} to {new!r}"
        return
    has_keywords = not at.endswith("/properties")
    if has_keywords:
        yield from (f"{at}/{key} is a new limit" for key in new.keys() - old.keys() & _NARROWING)
        if old.get("additionalProperties") is False:  # Only requests refuse unknown fields.
            for name in set(new.get("required", ())) - set(old.get("required", ())):
                yield f"{at}/{name} is now required"
    for key, value in old.items():
        if has_keywords and (key in _PROSE or _is_loosened(key, value, new)):
            continue
        if key in new:
            yield from breaking_changes(value, new[key], f"{at}/{key}")
        else:
            yield f"{at}/{key} is gone"


def _is_loosened(key, value, new):
    if key == "additionalProperties":
        return value is False
    if key in _UPPER:
        return new.get(key, value) >= value
    return key in _LOWER and new.get(key, value) <= value


def _is_demand(name, old, new):
    return name not in old and new[name].get("required")


def _by_identity(items):
    def identity(item):
        if isinstance(item, dict):
            return str(item.get("name") or item.get("$ref") or item.get("type") or sorted(item))
        return str(item)

    return {identity(item): item for item in items}
