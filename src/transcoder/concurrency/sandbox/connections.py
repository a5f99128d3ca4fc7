"""Connects a child to its one TCP port, on kernels whose Landlock cannot limit ports.

seccomp suspends the child's `connect`, and its socket is replaced with one that is connected here.
The address that it gave is never used, so it can reach nothing else.
"""

import asyncio
import errno
import os
import select
import socket
from contextlib import suppress

import anyio
from seccompy.notify import AddFdFlag, Listener, Notification


async def answer_connects(listener: Listener, port: int) -> None:
    """Returns when the child has ended."""
    waiting = select.poll()
    waiting.register(listener, select.POLLIN)
    while True:
        await anyio.wait_readable(listener.fileno())
        for _, events in waiting.poll(0):  # With no call waiting, `recv` would block.
            if events != select.POLLIN:
                return
            with suppress(OSError):  # The child was killed or interrupted meanwhile.
                await _answer(listener, listener.recv(), port)


async def _answer(listener: Listener, call: Notification, port: int) -> None:
    try:
        with socket.socket() as connection:
            connection.setblocking(False)
            await asyncio.get_running_loop().sock_connect(connection, ("127.0.0.1", port))
            connection.setblocking(True)
            listener.addfd(
                call.id,
                connection.fileno(),
                flags=AddFdFlag.SETFD,
                newfd=call.args[0],
                newfd_flags=os.O_CLOEXEC,
            )
    except (OSError, ValueError) as error:
        listener.respond(call.id, error=getattr(error, "errno", None) or errno.EBADF)
    else:
        listener.respond(call.id)
