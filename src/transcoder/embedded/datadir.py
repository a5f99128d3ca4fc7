"""The data directory: what is where in it, and who owns it."""

import hashlib
import os
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from transcoder.domain.errors import SetupError
from transcoder.embedded.locks import lock_file, try_lock

DATABASE_USER = "transcoder"
DATABASE_PORT = 5432  # Only names the socket.

# A socket's path holds 103 bytes on macOS, and Postgres adds "/postgres/.s.PGSQL.5432" to ours.
# Its clients and settings give commas, quotes and some other characters a meaning.
_SOCKET_SAFE_PATH = re.compile(r"[A-Za-z0-9_./ -]{1,80}")


class DataDir:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self.storage = self.path / "storage"
        self.scratch = self.path / "scratch"
        self.postgres = self.path / "postgres"
        self.cluster = self.postgres / "data"
        self.redis = self.path / "redis"
        self.short_path = _short_path(self.path)
        self.redis_socket = self.short_path / "redis" / "socket"
        self.redis_url = f"unix://{quote(str(self.redis_socket))}"
        self.database_url = (
            f"postgresql://{DATABASE_USER}@/postgres"
            f"?host={quote(str(self.short_path / 'postgres'))}&port={DATABASE_PORT}"
        )
        self._lock = self.path / "serve.lock"

    @contextmanager
    def own(self) -> Iterator[None]:
        """Make the directory if need be, and keep every other `serve` out of it."""
        with ExitStack() as stack:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                # A directory that already holds something has the permissions its owner chose.
                if not any(self.path.iterdir()):
                    with suppress(PermissionError):
                        self.path.chmod(0o700)
                self._take(stack.enter_context(lock_file(self._lock)))
                self.scratch.mkdir(mode=0o700, exist_ok=True)
            except OSError as error:
                raise SetupError(
                    f"The data directory {self.path} cannot be used ({error.strerror}): "
                    "give --data-dir a directory that you can write to."
                ) from error
            if self.short_path != self.path:
                stack.enter_context(self._linked())
            yield

    def is_owned(self) -> bool:
        try:
            with self._lock.open("rb") as lock:
                return not try_lock(lock.fileno(), shared=True)
        except (FileNotFoundError, NotADirectoryError):
            return False
        except OSError as error:
            raise SetupError(
                f"The data directory {self.path} cannot be read ({error.strerror}): "
                "run this as the user who runs `transcoder serve`."
            ) from error

    def postgres_major(self) -> int | None:
        """The major version that made the database, and the only one that may open it."""
        return _first_number(self.cluster / "PG_VERSION")

    def _take(self, lock: int) -> None:
        # `is_owned` holds the lock for an instant, and so does an owner that has just been killed.
        deadline = time.monotonic() + 0.5
        while not try_lock(lock):
            if time.monotonic() > deadline:
                raise SetupError(
                    f"The data directory {self.path} is in use by process "
                    f"{_first_number(self._lock)}: stop that `transcoder serve`, "
                    "or give this one another --data-dir."
                )
            time.sleep(0.01)
        with suppress(OSError):  # A full disk must not keep us from starting, to free some.
            os.ftruncate(lock, 0)
            os.write(lock, b"%d\n" % os.getpid())

    @contextmanager
    def _linked(self) -> Iterator[None]:
        link = self.short_path
        try:
            link.unlink(missing_ok=True)
            link.symlink_to(self.path)
        except OSError as error:
            raise SetupError(
                f"The data directory's sockets need a link at {link}, which cannot be made "
                f"({error.strerror}): remove what is there, or give --data-dir a short, plain path."
            ) from error
        try:
            yield
        finally:
            link.unlink(missing_ok=True)


def _short_path(path: Path) -> Path:
    if _SOCKET_SAFE_PATH.fullmatch(str(path)):
        return path
    # Not TMPDIR: every process must arrive at the same name.
    return Path("/tmp", f"transcoder-{hashlib.sha256(bytes(path)).hexdigest()[:24]}")


def _first_number(path: Path) -> int | None:
    try:
        return int(path.read_bytes().partition(b"\n")[0])
    except (OSError, ValueError):
        return None
