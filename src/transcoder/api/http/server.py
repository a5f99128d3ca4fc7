"""Runs uvicorn as one task among others."""

import errno
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import anyio
import uvicorn
from anyio.abc import TaskStatus

from transcoder.api.http.connections import Admission, Connection
from transcoder.api.http.middleware import App
from transcoder.domain.errors import SetupError

# At shutdown, requests get the first time to end. Then their connections are closed, and they get
# the second to do what they do when a client leaves: an upload keeps its bytes, or removes them.
_GRACE_SECONDS = 3
_CLEAN_UP_SECONDS = 6


def listen(host: str, port: int, flag: str) -> socket.socket:
    """Done before anything slow, so that a taken port is reported at once."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            problem = f"Port {port} is in use: stop what listens there, or choose another with"
        else:
            problem = f"Cannot listen on {host}:{port} ({error.strerror}): change --host or"
        raise SetupError(f"{problem} {flag}.") from error


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # We handle signals. uvicorn would raise them again before our clean-up has run.


async def serve_http(
    app: App,
    listener: socket.socket,
    admission: Admission,
    stop: anyio.Event,
    *,
    task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED,
) -> None:
    server = _Server(
        uvicorn.Config(
            app,
            interface="asgi3",
            http=partial(Connection, admission),  # type: ignore[arg-type]
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,  # The access rules need the true peer.
            server_header=False,
            timeout_keep_alive=75,  # Longer than a proxy's, so that it never reuses a closed one.
            timeout_graceful_shutdown=_GRACE_SECONDS + _CLEAN_UP_SECONDS,
        )
    )

    async def shut_down() -> None:
        await stop.wait()
        server.should_exit = True
        await anyio.sleep(_GRACE_SECONDS)
        for connection in list(server.server_state.connections):
            connection.transport.abort()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(shut_down)
        task_status.started()
        await server.serve([listener])
        tasks.cancel_scope.cancel()
