"""Servers as hosts offer them, on loopback: Postgres with passwords and TLS, PgBouncer and Redis.

Each joins a cluster's processes, and ends with them.
"""

import asyncio
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.programs import cached_programs
from tests.support.service import Process, free_port
from transcoder.embedded.account import unprivileged_account

PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")


@contextmanager
def open_folder():
    """Neither Postgres nor PgBouncer runs as root, and pytest's folders are closed to others."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def make_certificate(folder, name):
    """Self-signed, so it is its own authority. Its key is in the same file."""
    path = folder / f"{name}.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1"
    command += f" -subj /CN={name} -addext subjectAltName=DNS:{name} -keyout - -out -"
    path.write_bytes(subprocess.run(command.split(), capture_output=True, check=True).stdout)
    path.chmod(0o600)
    return path


def start_postgres(cluster, folder, **settings):
    """Runs the database in `folder/data`, and returns its port."""
    port = free_port()
    settings |= {"port": port, "listen_addresses": "127.0.0.1", "unix_socket_directories": ""}
    command = [asyncio.run(cached_programs().get("postgres")), "-D", folder / "data"]
    command += [f"--{name}={value}" for name, value in settings.items()]
    _start_unprivileged(cluster, folder, command, "database system is ready to accept")
    return port


def start_pgbouncer(cluster, folder, server, users, **settings):
    """With its defaults, but for `settings`. `server` is a connection string. Returns its port."""
    port = free_port()
    settings |= {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": ""}
    settings["auth_file"] = folder / "users.txt"
    settings["auth_file"].write_text("".join(f'"{k}" "{v}"\n' for k, v in users.items()))
    lines = "".join(f"{name} = {value}\n" for name, value in settings.items())
    path = folder / f"pgbouncer-{port}.ini"
    path.write_text(f"[databases]\n* = {server}\n[pgbouncer]\n{lines}")
    _start_unprivileged(cluster, folder, [PGBOUNCER, path], "process up")
    return port


def start_redis(cluster, *options):
    """Returns its port."""
    port = free_port()
    command = [asyncio.run(cached_programs().get("redis-server")), "--bind", "127.0.0.1"]
    command += ["--port", str(port), "--save", "", *map(str, options)]
    _start(cluster, cluster.folder, command, "Ready to accept connections")
    return port


def _start_unprivileged(cluster, folder, command, ready):
    if account := unprivileged_account():
        account.chown_tree(folder)
        command = [*account.launcher(), *command]
    _start(cluster, folder, command, ready)


def _start(cluster, folder, command, ready):
    process = Process(command, os.environ, folder / f"server-{len(cluster.processes)}.log")
    cluster.processes.append(process)
    process.wait_for_log(ready)
