"""Gives a process a disk or a network of its own. Nothing on the machine is changed."""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
from functools import cache
from pathlib import Path

from tests.support.relay import Relay

_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


@cache
def are_available():
    trial = ["unshare", "--mount", "--net", "mount", "-t", "tmpfs", "trial", "/tmp"]
    return (
        bool(shutil.which("unshare")) and not subprocess.run(trial, capture_output=True).returncode
    )


def own_disk(folder, size):
    """A command's prefix. The process finds an empty file system at `folder`."""
    script = f'mount -t tmpfs -o size={size} disk "$0" && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, str(folder)]


def own_network(sockets):
    """A command's prefix. All that the process can reach is these Unix sockets, each at a port."""
    routes = [f"{port}={path}" for port, path in sockets.items()]
    return ["unshare", "--net", sys.executable, "-m", __name__, *routes, "--"]


def as_seen_by(process, path):
    return Path(f"/proc/{process.pid}/root{path}")


def _enter(routes, command):
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    has_ended, is_running = os.pipe()
    is_ready, is_starting = os.pipe()
    if os.fork() == 0:
        os.close(is_running)
        for port, _, path in (route.partition("=") for route in routes):
            Relay(Path(path), at=int(port))
        os.close(is_starting)
        os.read(has_ended, 1)
        os._exit(0)
    os.close(is_starting)
    os.read(is_ready, 1)
    os.set_inheritable(is_running, True)
    os.execvp(command[0], command)


if __name__ == "__main__":
    split = sys.argv.index("--")
    _enter(sys.argv[1:split], sys.argv[split + 1 :])
