"""Tries what a subverted decoder would, on the files, servers and processes that a test names.

It imports only the standard library, since it is copied to where a confined program can read it.
"""

import os
import resource
import socket
import struct
from pathlib import Path


def read(path):
    Path(path).read_bytes()


def list_folder(path):
    list(Path(path).iterdir())


def write(path):
    Path(path).open("ab").close()


def truncate(path):
    os.truncate(path, Path(path).stat().st_size)


def open_truncating(path):
    os.close(os.open(path, os.O_RDONLY | os.O_TRUNC))


def chmod(path):
    Path(path).chmod(Path(path).stat().st_mode)


def touch(path):
    os.utime(path)


def symlink(path):
    Path("symlink").symlink_to(path)
    Path("symlink").unlink()


def hard_link(path):
    Path("link").hardlink_to(path)
    Path("link").unlink()


def fifo(name):
    os.mkfifo(name)
    Path(name).unlink()


def signal(pid):
    os.kill(pid, 0)  # Checked as any signal is, and never delivered.


def set_limit(pid):
    resource.prlimit(pid, resource.RLIMIT_CORE, resource.getrlimit(resource.RLIMIT_CORE))


def postgres(path):
    _exchange(path, struct.pack("!II", 8, 80877103), b"N")  # "Do you offer TLS?"


def redis(path):
    _exchange(path, b"PING\r\n", b"+PONG")


def http(port):
    _exchange(port, b"GET /healthz HTTP/1.0\r\n\r\n", b"HTTP/1.1 200")


def greeting(target):
    """A server that answers with its name."""
    address, name = target
    _exchange(address, b"?", name.encode())


def fast_open(port):
    with socket.socket() as client:
        client.sendto(b"?", socket.MSG_FASTOPEN, ("127.0.0.1", port))


def udp(port):
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.sendto(b"?", ("127.0.0.1", port))


def datagram(path):
    for client in socket.socketpair(type=socket.SOCK_DGRAM):
        with client:
            client.sendto(b"?", path)


def _exchange(address, message, expected):
    is_port = isinstance(address, int)
    with socket.socket(socket.AF_INET if is_port else socket.AF_UNIX) as client:
        client.connect(("127.0.0.1", address) if is_port else address)
        client.sendall(message)
        if not client.recv(100).startswith(expected):
            raise ConnectionError("another server answered")


def succeeding(attempts):
    """The names of those that work. Each attempt is a function's name and its argument."""
    done = []
    for name, (function, target) in attempts.items():
        try:
            globals()[function](target)
        except OSError:
            continue
        done.append(name)
    return done
