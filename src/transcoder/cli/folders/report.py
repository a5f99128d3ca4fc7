"""What the user sees: one bar, a line for each file as it ends, and a summary."""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple
from uuid import UUID

import click
import msgspec
from rich.progress import Progress

from transcoder.cli.folders.scan import Source
from transcoder.cli.printing import print_json, printable

_NAMES_SHOWN = 20


class Outcome(msgspec.Struct, rename="camel"):
    source: str
    status: Literal["converted", "unchanged", "failed", "unfinished"]
    job_id: UUID | None = None
    outputs: list[str] = []
    warnings: list[str] = []
    error: str | None = None


class Ending(NamedTuple):
    """A source's outcome, and why any of its subtitle files were left out."""

    outcome: Outcome
    refused: Mapping[str, str]


class Report:
    def __init__(self, progress: Progress, name: str, *, as_json: bool, is_watching: bool) -> None:
        self._progress = progress
        self._task = progress.add_task(printable(name)[-40:], total=None, note="reading the folder")
        self._as_json, self._is_watching = as_json, is_watching
        self._outcomes: dict[str, Outcome] = {}
        self._passed_over: dict[str, str] = {}
        self._failures: dict[str, set[str]] = {}  # See `set_failures`.
        self._fractions: dict[str, float] = {}  # Of the files that are in progress.
        self._files = self._ended = self._bytes = 0
        self._done_bytes = 0.0

    @property
    def has_failures(self) -> bool:
        return any(each.status == "failed" for each in self._outcomes.values())

    def pass_over(self, reasons: Mapping[str, str]) -> None:
        names = defaultdict(list)
        for name in sorted(reasons.keys() - self._passed_over.keys()):
            names[reasons[name]].append(name)
        self._passed_over = dict(reasons)
        for reason, found in names.items():
            more = len(found) - _NAMES_SHOWN
            rest = f", and {more:,} more (--json lists all)" if more > 0 else ""
            self.say(f"Passed over ({reason}): {', '.join(found[:_NAMES_SHOWN])}{rest}")

    def expect(self, sources: Iterable[Source]) -> None:
        for source in sources:
            self._outcomes.setdefault(source.relative, Outcome(source.relative, "unfinished"))
            self._files += 1
            self._bytes += source.size + 1
        self._draw()

    def advance(self, source: Source, fraction: float) -> None:
        before = self._fractions.get(source.relative, 0)
        if fraction > before:
            self._fractions[source.relative] = fraction
            self._done_bytes += (fraction - before) * (source.size + 1)
            self._draw()

    def end(self, source: Source) -> None:
        self._ended += 1
        self.advance(source, 1)
        del self._fractions[source.relative]
        self._draw()

    def add(self, outcome: Outcome) -> None:
        """What is already known of the file is not said again."""
        before = self._outcomes.get(outcome.source)
        if outcome == before and outcome.status != "converted":
            return
        if outcome.status == "unchanged" and before and before.status == "converted":
            return
        self._outcomes[outcome.source] = outcome
        for warning in outcome.warnings:
            self.say(f"Warning: {outcome.source}: {warning}")
        if outcome.error:
            self.say(f"Error: {outcome.source}: {outcome.error}")
        if self._as_json and self._is_watching:
            self._print(msgspec.json.encode(_for_json(outcome)).decode())
        elif outcome.status == "converted" and not self._as_json:
            for path in outcome.outputs:
                self._print(printable(path))

    def add_ending(self, ending: Ending) -> None:
        self.add(ending.outcome)
        self.set_failures(ending.outcome.source, ending.refused)

    def set_failures(self, owner: str, errors: Mapping[str, str]) -> None:
        """For what has no job of its own: a source's subtitle files, or what the tree has that
        cannot be read. Under `--watch`, those that are no longer among them have been mended."""
        for name in self._failures.pop(owner, set()) - errors.keys():
            self._outcomes.pop(name, None)
        for name, error in errors.items():
            self._failures.setdefault(owner, set()).add(name)
            self.add(Outcome(name, "failed", error=error))

    def say(self, text: str) -> None:
        self._print(printable(text), err=True)

    def summarise(self) -> None:
        outcomes = [self._outcomes[name] for name in sorted(self._outcomes)]
        counts = Counter(each.status for each in outcomes)
        if self._as_json and not self._is_watching:
            passed = [{"path": name, "reason": why} for name, why in self._passed_over.items()]
            print_json(_for_json({"files": outcomes, "passedOver": passed}))
        failed = [each.source for each in outcomes if each.status == "failed"]
        if failed:
            more = ", ..." if len(failed) > _NAMES_SHOWN else ""
            self.say(f"Failed: {', '.join(failed[:_NAMES_SHOWN])}{more}")
        self.say(
            f"{counts['converted']:,} converted, {counts['unchanged']:,} unchanged,"
            f" {len(failed):,} failed, {len(self._passed_over):,} passed over."
        )
        if left := counts["unfinished"]:
            self.say(f"{left:,} not finished. Run the same command again to go on.")

    def _draw(self) -> None:
        is_idle = self._ended == self._files
        note = f"{self._ended:,} of {self._files:,} files"
        self._progress.update(
            self._task,
            total=100,
            completed=100 if is_idle else 100 * self._done_bytes / self._bytes,
            note=f"{note}, watching for more" if self._is_watching else note,
        )

    def _print(self, line: str, *, err: bool = False) -> None:
        if self._progress.live.is_started and (err or sys.stdout.isatty()):
            self._progress.console.out(line, highlight=False)  # Above the bar.
        else:
            click.echo(line, err=err)


def _for_json(value: object) -> object:
    """JSON cannot hold a name that is not UTF-8. Its odd bytes become `\\xff` and the like."""
    match value:
        case str():
            return os.fsencode(value).decode(errors="backslashreplace")
        case list():
            return [_for_json(each) for each in value]
        case dict():
            return {key: _for_json(each) for key, each in value.items()}
        case Outcome():
            return _for_json(msgspec.to_builtins(value))
    return value
