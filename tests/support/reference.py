"""The two generated pages. Rewrite them with `python -m tests.support.reference`."""

import json
import sys
import tempfile
from pathlib import Path

import click
import msgspec

from tests.support.contract import breaking_changes
from tests.support.service import ROOT, Cluster
from transcoder.cli.environment import describe
from transcoder.cli.flags import variable
from transcoder.cli.main import transcoder
from transcoder.cli.reference import SETTINGS
from transcoder.cli.units import DURATION, quantity_of

SETTINGS_PAGE = ROOT / "docs/settings.md"
SCHEMA = ROOT / "docs/openapi.json"
MARKER = "<!-- The rest is generated: python -m tests.support.reference -->\n"


def settings_tables():
    lines = []
    for heading, structs in SETTINGS.items():
        lines += ["", f"## {heading}", "", "| Variable | Default | Meaning |", "|---|---|---|"]
        lines += [
            f"| `{variable(field.name)}` | {_shown(field)} | {describe(field.type)} |"
            for struct in structs
            for field in msgspec.structs.fields(struct)
        ]
    lines += ["", "## Flags", "", "| Variable | Flag | Commands |", "|---|---|---|"]
    for flag, commands in sorted(_flags(transcoder, "").items()):
        lines.append(f"| `{variable(flag)}` | `{flag}` | {', '.join(commands)} |")
    return "\n".join(lines) + "\n"


def served_schema(cluster):
    """Without the tests' own job type."""
    return cluster.serve(0, PYTHONPATH="").http.get("/openapi.json").json()


def with_unit(number, quantity):
    """In the largest unit that leaves a whole number."""
    units = (
        ["d", "h", "m", "s"]
        if quantity is DURATION
        else ["TB", "GiB", "GB", "MiB", "MB", "KiB", "kB", "B"]
    )
    factors = {unit: int(quantity.plain(f"1{unit}")) for unit in units}
    whole = (f"{int(number // n)}{unit}" for unit, n in factors.items() if number % n == 0)
    return next(whole, str(number))


def _shown(field):
    default = field.default
    if default and (quantity := quantity_of(field.name)):
        return f"`{with_unit(default, quantity)}`"
    if default is None or default == ():
        return "unset"
    if isinstance(default, bool):
        return f"`{str(default).lower()}`"
    if isinstance(default, int) and default >= 10**6 and default % 10**6 == 0:
        return f"`{default:_}`"
    return f"`{','.join(default) if isinstance(default, tuple) else default}`"


def _flags(command, name):
    found = {}
    for option in command.params:
        if isinstance(option, click.Option) and option.envvar:
            found[option.opts[0]] = [f"`{name.strip()}`"]
    for child_name, child in getattr(command, "commands", {}).items():
        for flag, users in _flags(child, f"{name} {child_name}").items():
            found.setdefault(flag, []).extend(users)
    return found


def main():
    SETTINGS_PAGE.write_text(
        SETTINGS_PAGE.read_text().split(MARKER)[0] + MARKER + settings_tables()
    )
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), quiet=True) as cluster:
        schema = served_schema(cluster)
    if SCHEMA.exists() and (
        broken := list(breaking_changes(json.loads(SCHEMA.read_text()), schema))
    ):
        sys.exit(
            "These would break clients, so the schema was not rewritten. If one is deliberate,"
            f" make it in {SCHEMA.name} by hand first, and give it an upgrade step:\n"
            + "\n".join(broken)
        )
    SCHEMA.write_text(json.dumps(schema, indent=1) + "\n")


if __name__ == "__main__":
    main()
