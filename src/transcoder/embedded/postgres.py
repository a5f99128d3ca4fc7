"""The private Postgres: a real server on a Unix socket in the data directory."""

import os
import shutil
import signal
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from transcoder.concurrency.durability import flush
from transcoder.domain.errors import SetupError
from transcoder.embedded.account import Account, unprivileged_account
from transcoder.embedded.datadir import DATABASE_PORT, DATABASE_USER, DataDir
from transcoder.embedded.programs import Programs
from transcoder.embedded.supervisor import Server, directory_error, supervised

_SETTINGS = {
    "listen_addresses": "",
    "port": str(DATABASE_PORT),
    "unix_socket_permissions": "0700",
    "fsync": "on",
    # On macOS only this method empties the drive's cache. It applies to the data files too.
    **({"wal_sync_method": "fsync_writethrough"} if sys.platform == "darwin" else {}),
    "synchronous_commit": "on",
    "max_connections": "200",
    # systemd removes a user's POSIX shared memory at logout, and containers have little of it.
    "dynamic_shared_memory_type": "mmap",
    "jit": "off",  # Compiling takes longer than any of our queries.
    # A query's error goes to its client. Here it would only spill users' text into a file.
    "log_min_messages": "log",
    "log_min_error_statement": "panic",
    "log_checkpoints": "off",
}

# Postgres needs these, and some ways of copying leave empty directories out.
_REQUIRED_DIRECTORIES = (
    *("pg_commit_ts", "pg_dynshmem", "pg_logical/mappings", "pg_logical/snapshots", "pg_notify"),
    *("pg_replslot", "pg_serial", "pg_snapshots", "pg_stat", "pg_stat_tmp", "pg_tblspc"),
    "pg_twophase",
)

# Root's data directory is closed to the account that runs Postgres, as are often its parents.
# On Linux, Postgres is handed its own directory already open, and needs no way through them.
_OPEN_HOME = Path("/proc/self/fd/9")
_CAN_PASS_DIRECTORY = sys.platform == "linux"
_WITH_HOME_OPEN = ("/bin/sh", "-c", 'exec 9<. && cd / && exec "$@"', "postgres")


@asynccontextmanager
async def private_postgres(data: DataDir, programs: Programs) -> AsyncIterator[None]:
    try:
        account = await run_sync(_prepare, data)
    except OSError as error:
        raise directory_error(data.postgres, error) from error
    # SIGINT is the fast shutdown: it ends sessions and leaves nothing to recover.
    server = Server(title="Postgres", home=data.postgres, stop_signal=signal.SIGINT)
    postgres = await programs.get("postgres", major=data.postgres_major())

    launcher = account.launcher() if account else []
    home = data.short_path / data.postgres.name
    if account and _CAN_PASS_DIRECTORY:
        launcher, home = [*launcher, *_WITH_HOME_OPEN], _OPEN_HOME

    if not data.cluster.exists():
        await _create_cluster(server, data, [*launcher, await programs.get("initdb")], home)

    settings = _SETTINGS | {"unix_socket_directories": f'"{home}"'}
    command: list[str | Path] = [*launcher, postgres, "-D", home / data.cluster.name]
    command += [f"--{name}={value}" for name, value in settings.items()]
    pid_file = data.cluster / "postmaster.pid"
    socket = data.postgres / f".s.PGSQL.{DATABASE_PORT}"

    async def is_ready() -> bool:
        with suppress(FileNotFoundError):  # The eighth line is the status, as pg_ctl reads it.
            lines = (await anyio.Path(pid_file).read_bytes()).splitlines()
            return len(lines) >= 8 and lines[7].strip() == b"ready"
        return False

    stale = (pid_file, socket, Path(f"{socket}.lock"))
    async with supervised(server, command, stale=stale, is_ready=is_ready):
        yield


def _prepare(data: DataDir) -> Account | None:
    """Repair what a copy or a restore changes: owners, modes and empty directories."""
    data.postgres.mkdir(mode=0o700, exist_ok=True)
    data.postgres.chmod(0o700)
    owner = data.postgres.stat().st_uid
    account = unprivileged_account(owner or data.path.stat().st_uid)
    needs_chown = account is not None and owner != account.uid
    if data.cluster.exists():
        if data.postgres_major() is None:
            raise SetupError(
                f"The database in {data.cluster} has no readable PG_VERSION file: "
                "restore the data directory from a backup, or give --data-dir a new one."
            )
        data.cluster.chmod(0o700)
        for name in _REQUIRED_DIRECTORIES:
            (data.cluster / name).mkdir(mode=0o700, parents=True, exist_ok=True)
        needs_chown |= account is not None and any(
            (data.cluster / name).stat().st_uid != account.uid
            for name in (".", *_REQUIRED_DIRECTORIES)
        )
    if account and needs_chown:
        account.chown_tree(data.postgres)
    if account and not _CAN_PASS_DIRECTORY:
        os.chown(data.path, -1, account.gid)
        data.path.chmod(data.path.stat().st_mode | 0o010)
    return account


async def _create_cluster(
    server: Server, data: DataDir, initdb: Sequence[str | Path], home: Path
) -> None:
    """Created under a temporary name, so that an interrupted initdb leaves no broken cluster."""
    temp = data.postgres / "draft"
    command = [
        *initdb,
        *(f"--pgdata={home / temp.name}", f"--username={DATABASE_USER}", "--encoding=UTF8"),
        "--locale=C",  # Its indexes stay valid under any C library, on any machine.
        "--auth=trust",  # The permissions of the socket's directory are the guard.
        "--data-checksums",
    ]
    try:
        await server.wait_until_stopped()
        with suppress(FileNotFoundError):
            await run_sync(shutil.rmtree, temp)
        async with server.spawn(command) as process:
            if await process.wait() != 0:
                raise await run_sync(server.failure)
        await run_sync(_publish, temp, data.cluster)
    except OSError as error:
        raise directory_error(data.postgres, error) from error


def _publish(temp: Path, cluster: Path) -> None:
    temp.rename(cluster)
    for folder in cluster.parents[:2]:
        flush(folder)
