"""Sending a file."""

import io
from collections.abc import Callable
from pathlib import Path

OnBytes = Callable[[int, int], None]


class CountedFile(io.FileIO):
    """Says how far it has been read."""

    def __init__(self, path: Path, on_bytes: OnBytes) -> None:
        super().__init__(path)
        self._size = path.stat().st_size
        self._on_bytes = on_bytes

    def read(self, size: int | None = -1, /) -> bytes:
        chunk = super().read(size)
        self._on_bytes(self.tell(), self._size)
        return chunk
