"""Moves a downloaded result into DIR, over nothing but this source's own earlier results.

A result is given as its staged files, each under what it adds to the result's name: `.mp4` and
`.en.vtt`, or `/hls/master.m3u8` and the like for a folder. Everything here blocks.
"""

import itertools
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from transcoder.cli.folders.plan import Plan
from transcoder.cli.folders.stamps import sha256
from transcoder.cli.folders.state import Record, Saved, State, Written
from transcoder.concurrency.durability import flush

_MAX_NAME_BYTES = 255
_choosing = threading.Lock()  # Two results may want one name.


def place(
    plan: Plan,
    record: Record,
    staged: Mapping[str, Path],
    state: State,
    check_cancelled: Callable[[], None],
) -> None:
    digests = {}
    for ending, path in staged.items():
        flush(path)  # Or a power cut could leave an empty file under the final name.
        digests[ending] = sha256(path, check_cancelled)
    with _choosing:
        _Placement(plan, record, staged, state).run(digests)


def altered_files(record: Record, state: State) -> list[Path]:
    """Those that someone has changed since. They are no longer ours to replace."""
    files = state.written_for(record.key)
    return [state.absolute(each.path) for each in files if not state.is_as_written(each)]


class _Placement:
    def __init__(
        self, plan: Plan, record: Record, staged: Mapping[str, Path], state: State
    ) -> None:
        self._plan, self._record, self._staged, self._state = plan, record, staged, state
        self._is_folder = next(iter(staged)).startswith("/")
        self._parent = (state.out / plan.source.relative).parent
        self._earlier = state.records_of(record.source)
        # A killed run can leave two rows for a path: the file that was there, and the next.
        self._written: dict[Path, list[Written]] = defaultdict(list)
        for earlier in self._earlier:
            for file in state.written_for(earlier.key):
                self._written[state.absolute(file.path)].append(file)

    def run(self, digests: Mapping[str, str]) -> None:
        state, record = self._state, self._record
        self._parent.mkdir(parents=True, exist_ok=True)
        name = next(name for name in self._names() if self._is_free(name))
        base = self._parent / name
        targets = {ending: Path(f"{base}{ending}") for ending in self._staged}
        new = [self._row(targets[ending], ending, digests[ending]) for ending in targets]
        replaced = self._replaced(base, {*targets.values()})
        old = [file for path in replaced for file in self._written[path]]

        with state.transaction():
            keys = {file.key for file in old}
            for earlier in self._earlier:
                if earlier.key in keys:
                    earlier.saved = None
                    state.save(earlier)
            record.name, record.saved = os.fsencode(name), None
            state.save(record)
            for file in new:
                state.add_written(file)
        # A single file is replaced in one step. A folder is emptied first.
        self._remove(replaced if self._is_folder else replaced - {*targets.values()})
        self._move(base, targets)
        shown = [base] if self._is_folder else targets.values()
        record.saved = Saved([*map(state.relative, shown)], record.subtitles)
        with state.transaction():
            for file in old:
                state.forget_written(file)
            for file in new:
                state.add_written(file)
            state.save(record)

    def _names(self) -> Iterator[str]:
        """The name that it had, its own without and with its extension, and then numbers."""
        source = self._plan.source
        for earlier in (self._record, *reversed(self._earlier)):
            if earlier.name:
                yield self._shortened(os.fsdecode(earlier.name))
        yield self._shortened(source.result_name)
        yield self._shortened(source.path.name)
        for number in itertools.count(2):
            yield self._shortened(source.path.name, f"-{number}")

    def _shortened(self, name: str, number: str = "") -> str:
        ending = 0 if self._is_folder else max(len(os.fsencode(each)) for each in self._staged)
        while len(os.fsencode(name + number)) + ending > _MAX_NAME_BYTES:
            name = name[:-1]
        return name + number

    def _is_free(self, name: str) -> bool:
        base = self._parent / name
        if self._is_folder and os.path.lexists(base):
            if not (base.is_dir() and any(base in path.parents for path in self._written)):
                return False
        elif self._is_folder and (self._plan.source.path.parent / name).is_dir():
            return False  # The results of that folder will need its name.
        paths = (Path(f"{base}{ending}") for ending in self._staged)
        return all(not os.path.lexists(path) or self._is_ours(path) for path in paths)

    def _is_ours(self, path: Path) -> bool:
        return any(map(self._state.is_as_written, self._written.get(path, ())))

    def _replaced(self, base: Path, targets: set[Path]) -> set[Path]:
        """What other options gave stays, unless it is in the way."""
        return {
            path
            for path, files in self._written.items()
            if path in targets
            or (self._is_folder and base in path.parents)
            or any(file.key == self._record.key for file in files)
        }

    def _row(self, target: Path, ending: str, digest: str) -> Written:
        status = self._staged[ending].stat()
        relative = self._state.relative(target)
        return Written(relative, digest, status.st_size, status.st_mtime_ns, self._record.key)

    def _remove(self, paths: set[Path]) -> None:
        for path in sorted(paths, key=_entry_points_first):
            if self._is_ours(path):
                path.unlink()
        folders = {each for path in paths for each in path.parents if self._parent in each.parents}
        for folder in sorted(folders, reverse=True):
            with suppress(OSError):  # It holds something else too.
                folder.rmdir()

    def _move(self, base: Path, targets: Mapping[str, Path]) -> None:
        if self._is_folder and not base.exists():
            ending, path = next(iter(self._staged.items()))
            path.parents[ending.count("/") - 1].rename(base)
        else:
            endings = sorted(targets, key=lambda each: _entry_points_first(targets[each]))
            for ending in reversed(endings):
                targets[ending].parent.mkdir(parents=True, exist_ok=True)
                self._staged[ending].replace(targets[ending])
        flush(self._parent)


def _entry_points_first(path: Path) -> tuple[int, bool, bool]:
    """These go first and come last, so that half of a folder cannot be taken for all of it."""
    return len(path.parts), path.name != "metadata.json", path.suffix not in (".m3u8", ".mpd")
