"""Starts a confined child.

Landlock and seccomp restrict one thread, for good, and a child inherits from the thread that starts
it. So a new thread restricts itself, starts the child and ends. A launcher in Python would add its
own start-up to every run. The event loop can start children only from its own thread, so this
module also stands in for its `Process`.
"""

import asyncio
import ctypes
import errno
import os
import shutil
import stat
import subprocess
import threading
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import landlockpy
from landlockpy import AccessFS, AccessNet, Ruleset
from seccompy.notify import Listener

from transcoder.concurrency.sandbox import paths, syscalls
from transcoder.concurrency.sandbox.connections import answer_connects
from transcoder.concurrency.sandbox.policy import Access, Sandbox, has_seccomp

_READ = AccessFS.READ_FILE | AccessFS.READ_DIR
_RUN = _READ | AccessFS.EXECUTE
# No symbolic link, pipe or device can be made, and no hard link to a file elsewhere. So what the
# service later opens in a scratch folder is a plain file that the child wrote.
_WRITE = (
    _READ
    | (AccessFS.WRITE_FILE | AccessFS.TRUNCATE | AccessFS.MAKE_REG | AccessFS.REMOVE_FILE)
    | (AccessFS.MAKE_DIR | AccessFS.REMOVE_DIR)
)
_DEVICE = _READ | AccessFS.WRITE_FILE | AccessFS.IOCTL_DEV
_OF_FILES = (_RUN | _DEVICE | AccessFS.TRUNCATE) & ~AccessFS.READ_DIR
_OUR_ERRORS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)
_GPU_CACHES = ("CUDA_CACHE_PATH", "MESA_SHADER_CACHE_DIR")

_CAPABILITY_VERSION = 0x20080522
_CAP_DAC_OVERRIDE = 1 << 1


class ConfinedProcess:
    """The part of `asyncio.subprocess.Process` that callers use."""

    def __init__(self, child: "subprocess.Popen[bytes]") -> None:
        self.pid = child.pid
        self._pipes = [_Pipe(file) if file else None for file in (child.stdout, child.stderr)]
        self.stdout, self.stderr = (pipe.reader if pipe else None for pipe in self._pipes)
        self._child = child
        self._ended = asyncio.Event()
        self._answering: asyncio.Task[None] | None = None

    @classmethod
    async def start(
        cls,
        launcher: Sequence[str],
        command: Sequence[str],
        sandbox: Sandbox,
        access: Access,
        env: Mapping[str, str],
        **options: Any,
    ) -> "ConfinedProcess":
        """`options` are `Popen`'s. The `launcher` must not run `command` until this has returned:
        Landlock lets a child inspect the thread that started it, which shares our memory."""

        def spawn() -> "tuple[subprocess.Popen[bytes], Listener | None]":
            program = Path(shutil.which(command[0], path=env.get("PATH")) or command[0])
            variables = _variables(sandbox, access) | dict(env)
            listener = _restrict_thread(program, variables, sandbox, access)
            return subprocess.Popen([*launcher, *command], env=variables, **options), listener

        loop = asyncio.get_running_loop()
        with ThreadPoolExecutor(1) as thread:
            child, listener = await loop.run_in_executor(thread, spawn)
        self = cls(child)
        threading.Thread(target=self._watch, args=(loop,), daemon=True).start()
        if listener and access.port:
            self._answering = asyncio.create_task(answer_connects(listener, access.port))
            self._answering.add_done_callback(lambda _: listener.close())
        return self

    @property
    def returncode(self) -> int | None:
        return self._child.returncode

    async def wait(self) -> int:
        await self._ended.wait()
        return self._child.returncode

    def close_pipes(self) -> None:
        """They would stay open for as long as any process that has left the child's session."""
        for pipe in filter(None, self._pipes):
            pipe.close()

    def _watch(self, loop: asyncio.AbstractEventLoop) -> None:
        """The loop's thread reaps the child, so that `cpu_time` sees its time and end together."""
        with suppress(ChildProcessError):
            os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(self._reap)

    def _reap(self) -> None:
        self._child.poll()
        self._ended.set()
        if self._answering:
            self._answering.cancel()


Process = asyncio.subprocess.Process | ConfinedProcess


class _Pipe(asyncio.ReadTransport):
    """Feeds a pipe to a reader. uvloop's `connect_read_pipe` closes the descriptor twice, and by
    the second time it may be a file that another thread has opened."""

    def __init__(self, file: IO[bytes]) -> None:
        self.reader = asyncio.StreamReader()
        self._file, self._loop = file, asyncio.get_running_loop()
        os.set_blocking(file.fileno(), False)
        self.reader.set_transport(self)
        self.resume_reading()

    def resume_reading(self) -> None:
        if not self._file.closed:
            self._loop.add_reader(self._file.fileno(), self._read)

    def pause_reading(self) -> None:
        self._loop.remove_reader(self._file.fileno())

    def close(self) -> None:
        if not self._file.closed:
            self.pause_reading()
            self._file.close()
            self.reader.feed_eof()

    def _read(self) -> None:
        try:
            block = os.read(self._file.fileno(), 1 << 16)
        except BlockingIOError:
            return
        if block:
            self.reader.feed_data(block)
        else:
            self.close()


def _variables(sandbox: Sandbox, access: Access) -> dict[str, str]:
    """They send libraries' temporary files and caches to where they can be written."""
    folders = {"TMPDIR": access.scratch, "XDG_CACHE_HOME": access.scratch}
    if access.gpu:
        folders |= dict.fromkeys(_GPU_CACHES, sandbox.gpu_cache)
    return {name: str(folder.absolute()) for name, folder in folders.items() if folder}


def _restrict_thread(
    program: Path, env: Mapping[str, str], sandbox: Sandbox, access: Access
) -> Listener | None:
    abi, can_filter = sandbox.abi, has_seccomp()
    with Ruleset(
        handled_fs=landlockpy.fs_for_abi(abi),
        handled_net=landlockpy.net_for_abi(abi),
        scoped=landlockpy.scope_for_abi(abi),
    ) as rules:
        whole, listed = paths.readable(program, env, sandbox.read, sandbox.private)
        _allow(rules, whole, _RUN)
        _allow(rules, listed, AccessFS.READ_DIR)
        _allow(rules, paths.DEVICES, _DEVICE)
        _allow(rules, sandbox.write, _RUN | _WRITE | _DEVICE)
        _allow(rules, [access.scratch], _WRITE)
        _allow(rules, access.read, _READ)
        if access.gpu:
            caches = {Path(env[name]) for name in _GPU_CACHES if env.get(name)}
            for cache in caches:
                with suppress(OSError):  # With no cache, a driver only starts more slowly.
                    cache.mkdir(parents=True, exist_ok=True)
            _allow(rules, caches, _WRITE)
            _allow(rules, paths.gpu_devices(), _DEVICE)
            _allow(rules, paths.GPU_FILES, _READ)
        if access.port:
            rules.allow_port(access.port, AccessNet.CONNECT_TCP)
        rules.restrict()
    _drop_capabilities()
    if not can_filter:
        return None
    return syscalls.restrict_thread(abi, tcp=access.port is not None, gpu=access.gpu)


def _allow(rules: Ruleset, granted: Iterable[Path | None], rights: AccessFS) -> None:
    for path in filter(None, granted):
        try:
            is_folder = stat.S_ISDIR(path.stat().st_mode)
            rules.allow_path(path, rights if is_folder else rights & _OF_FILES)
        except OSError as error:
            # If the path is at fault, the child meets the same error, and reports it.
            if error.errno in _OUR_ERRORS:
                raise


def _drop_capabilities() -> None:
    """Root's child keeps only the right to open other users' files, which Landlock still limits."""
    libc = ctypes.CDLL(None, use_errno=True)
    header, held = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    libc.capget(header, held)
    kept = held[0] & _CAP_DAC_OVERRIDE
    wanted = (ctypes.c_uint32 * 6)(kept, kept)
    # An ordinary user has none to drop, and systemd's SystemCallFilter may forbid the call.
    if held[:] != wanted[:] and libc.capset(header, wanted):
        raise OSError(ctypes.get_errno(), "capset")
