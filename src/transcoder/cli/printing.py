"""Tables for people and JSON for scripts."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import click


def printable(text: str) -> str:
    """Users' text must not move a terminal's cursor, or forge a line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def print_json(value: Any) -> None:
    import msgspec

    click.echo(msgspec.json.format(msgspec.json.encode(value)))


def print_table(headings: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> None:
    """Never cut or wrapped to the terminal's width, so that ids can be copied and piped."""
    from rich.cells import cell_len

    lines = [[_cell(value) for value in row] for row in ([headings] if headings else []) + [*rows]]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        cells = (c + " " * (width - cell_len(c)) for c, width in zip(line, widths, strict=True))
        click.secho("  ".join(cells).rstrip(), bold=bool(headings) and number == 0)


def hardware_text(capabilities: Iterable[str]) -> str | None:
    used = [name.partition(":")[2] for name in capabilities if name.startswith("hardware:")]
    return ", ".join(sorted(used)) or None


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M:%S}"
    return "-" if value is None else printable(str(value))
