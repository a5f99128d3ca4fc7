"""Walks the tree, and sorts its files into sources, their subtitles, and the rest."""

import os
import stat
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from transcoder.cli.folders.kinds import extension, is_hidden, why_not_taken
from transcoder.cli.folders.stamps import Stamp
from transcoder.cli.folders.state import STATE_FOLDER
from transcoder.cli.local_inputs import SUBTITLE_SUFFIXES, subtitles_among
from transcoder.cli.remote import describe_os_error


@dataclass(frozen=True, slots=True)
class Source:
    path: Path
    relative: str
    result_name: str  # What its result is called if that is free, without an extension.
    subtitles: tuple[Path, ...]
    stamps: tuple[Stamp, ...]  # Of the file, and then of each subtitle file.

    @property
    def files(self) -> tuple[Path, ...]:
        return self.path, *self.subtitles

    @property
    def size(self) -> int:
        return self.stamps[0].size


@dataclass
class Tree:
    sources: list[Source] = field(default_factory=list)
    passed_over: dict[str, str] = field(default_factory=dict)  # Why, by relative path.
    unreadable: dict[str, str] = field(default_factory=dict)


@dataclass
class Scanner:
    """`root` and `out` are resolved."""

    root: Path
    out: Path
    job_type: str
    pairs_subtitles: bool
    is_result: Callable[[Path], bool]
    shared_inputs: Collection[Path]  # Such as an intro that lies among the lessons.
    _verdicts: dict[str, tuple[Stamp, str | None]] = field(default_factory=dict)

    def scan(self, check_cancelled: Callable[[], None] = lambda: None) -> Tree:
        tree, seen = Tree(), set[Path]()
        # Links wait at the far end, so that a folder is found under its own name first.
        folders = deque([self.root])
        while folders:
            check_cancelled()
            folder = folders.popleft()
            try:
                real = folder.resolve()
                if reason := self._why_not_entered(folder, real, seen):
                    tree.passed_over[self._relative(folder)] = reason
                    continue
                seen.add(real)
                for child in reversed(self._read(folder, real, tree)):
                    (folders.append if child.is_symlink() else folders.appendleft)(child)
            except OSError as error:
                tree.unreadable[self._relative(folder)] = describe_os_error(error)
        return tree

    def _why_not_entered(self, folder: Path, real: Path, seen: set[Path]) -> str | None:
        if folder == self.root:
            return None
        if real in seen or self.root.is_relative_to(real):
            return "a link that loops or repeats a folder"
        is_in_out = real.is_relative_to(self.out) and not self.root.is_relative_to(self.out)
        # Not `Path.is_dir`, whose error would name that path and not the folder that is unreadable.
        has_state = os.path.isdir(real / STATE_FOLDER)  # noqa: PTH112
        return "a folder of results" if is_in_out or has_state else None

    def _read(self, folder: Path, real: Path, tree: Tree) -> list[Path]:
        """Adds the folder's files to the tree, and returns its folders."""
        folders, files = [], {}
        has_results = real.is_relative_to(self.out)
        for path in sorted(folder.iterdir(), key=str):
            try:
                if path.name == STATE_FOLDER or (has_results and self.is_result(real / path.name)):
                    continue
                reason = "hidden" if is_hidden(path.name) else None
                if not reason and stat.S_ISDIR((status := path.stat()).st_mode):
                    folders.append(path)
                elif reason := reason or self._why_not_used(path, status):
                    tree.passed_over[self._relative(path)] = reason
                else:
                    files[path] = Stamp.from_stat(status)
            except OSError as error:
                if isinstance(error, PermissionError) or path.exists():
                    tree.unreadable[self._relative(path)] = describe_os_error(error)
                elif path.is_symlink():
                    tree.passed_over[self._relative(path)] = "a broken link"
        self._pair(files, tree)
        return folders

    def _why_not_used(self, path: Path, status: os.stat_result) -> str | None:
        if not stat.S_ISREG(status.st_mode):
            return "not a regular file"
        if path.is_symlink() and self.is_result(path.resolve()):
            return "a link to a result"
        if path in self.shared_inputs:
            return "a part of every job"
        if self._is_subtitle(path):
            return None
        # Some verdicts read the file, which `--watch` must not do at every look.
        stamp, known = Stamp.from_stat(status), self._verdicts.get(str(path))
        if known is None or known[0] != stamp:
            known = self._verdicts[str(path)] = stamp, why_not_taken(path, self.job_type)
        return known[1]

    def _is_subtitle(self, path: Path) -> bool:
        return self.pairs_subtitles and path.suffix.lower() in SUBTITLE_SUFFIXES

    def _pair(self, files: dict[Path, Stamp], tree: Tree) -> None:
        unused = {path for path in files if self._is_subtitle(path)}
        names = dict(_result_names([path for path in files if path not in unused]))
        stems = {path.stem.lower() for path in names}
        candidates = defaultdict(list)
        for path in sorted(unused):
            # `a.en.srt` is for `a.en.mov` if there is one, and else for `a.mov`.
            stem = path.stem.lower()
            while stem not in stems and "." in stem:
                stem = stem.rpartition(".")[0]
            candidates[stem].append(path)
        for path, name in names.items():
            subtitles = subtitles_among(candidates.get(path.stem.lower(), ()), path)
            unused.difference_update(subtitles)
            stamps = tuple(files[each] for each in (path, *subtitles))
            tree.sources.append(Source(path, self._relative(path), name, (*subtitles,), stamps))
        for path in sorted(unused):
            reason = "subtitles that no video uses" if files[path].size else "empty"
            tree.passed_over[self._relative(path)] = reason

    def _relative(self, path: Path) -> str:
        return str(path)[len(str(self.root)) :].lstrip(os.sep) or "."


def _result_names(paths: list[Path]) -> Iterator[tuple[Path, str]]:
    """They differ even on a disk that ignores letter case: `a.mov` and `A.mp4` keep their
    extensions, and of `a.mov` and `A.mov` the second is numbered."""
    stems = [path.stem if extension(path) else path.name for path in paths]
    sharing, numbers = Counter(map(_folded, stems)), Counter[str]()
    for path, stem in zip(paths, stems, strict=True):
        name = stem if sharing[_folded(stem)] == 1 else path.name
        numbers[folded := _folded(name)] += 1
        yield path, name if numbers[folded] == 1 else f"{name}-{numbers[folded]}"


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
