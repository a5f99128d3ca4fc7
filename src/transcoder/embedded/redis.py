"""The private Redis. It keeps nothing on disk: all that it holds is rebuilt from Postgres."""

import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from transcoder.embedded.datadir import DataDir
from transcoder.embedded.programs import Programs
from transcoder.embedded.supervisor import Server, directory_error, supervised


@asynccontextmanager
async def private_redis(data: DataDir, programs: Programs) -> AsyncIterator[None]:
    try:
        await anyio.Path(data.redis).mkdir(mode=0o700, exist_ok=True)
        await anyio.Path(data.redis).chmod(0o700)
    except OSError as error:
        raise directory_error(data.redis, error) from error
    server = Server(title="Redis", home=data.redis, stop_signal=signal.SIGTERM)
    command = [
        str(await programs.get("redis-server")),
        # Paths are relative to its home, so their length and spelling do not matter.
        *("--port", "0", "--unixsocket", data.redis_socket.name, "--unixsocketperm", "700"),
        *("--pidfile", "pid", "--logfile", server.log.name, "--loglevel", "warning"),
        *("--save", "", "--appendonly", "no"),
    ]

    async def is_ready() -> bool:
        try:
            async with await anyio.connect_unix(data.redis_socket) as connection:
                await connection.send(b"PING\r\n")
                return (await connection.receive()).startswith(b"+PONG")
        except (OSError, anyio.EndOfStream, anyio.BrokenResourceError):
            return False

    stale = (data.redis / "pid", data.redis / data.redis_socket.name)
    async with supervised(server, command, stale=stale, is_ready=is_ready):
        yield
