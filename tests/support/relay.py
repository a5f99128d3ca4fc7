"""A TCP relay between a process and one of the test's own servers, which the test can cut or
stall."""

import math
import socket
import struct
import threading
from contextlib import suppress
from pathlib import Path

from transcoder.embedded.datadir import DATABASE_PORT, DATABASE_USER


def postgres_socket(data):
    return data.short_path / "postgres" / f".s.PGSQL.{DATABASE_PORT}"


def postgres_url(port):
    return f"postgresql://{DATABASE_USER}@127.0.0.1:{port}/postgres?sslmode=disable"


class Relay:
    """An address is a port on loopback, or the path of a Unix socket."""

    def __init__(self, target, at=0):
        self.target = target
        self._listener, address = _socket_for(at)
        self._listener.bind(address)
        self._listener.listen()
        self._ends = set()
        self._is_cut = False
        self._most_bytes = math.inf
        self._lock = threading.Condition()
        self.stalled = threading.Event()
        self.port = None if isinstance(at, Path) else self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.cut()
        _shut(self._listener)
        self._listener.close()

    def cut(self):
        with self._lock:
            self._is_cut = True
            for end in self._ends:
                _shut(end)
            self._ends = set()
            self._lock.notify_all()

    def stall_after(self, most_bytes=math.inf):
        """A connection that has sent this much goes silent until it is cut, with no reset."""
        self._most_bytes = most_bytes
        self.stalled.clear()

    def reconnect(self):
        self._is_cut = False

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._join, args=[near], daemon=True).start()

    def _join(self, near):
        far, address = _socket_for(self.target)
        with near, far, suppress(OSError):
            far.connect(address)
            with self._lock:
                if self._is_cut:
                    return
                self._ends |= {near, far}
            back = threading.Thread(target=_pump, args=[far, near], daemon=True)
            back.start()
            _pump(near, far, lambda sent: self._stall(near, sent))
            back.join()
            with self._lock:
                self._ends -= {near, far}

    def _stall(self, near, sent):
        if sent > self._most_bytes:
            # Closing must send a reset. A sender that waits for a full buffer misses a plain close.
            near.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.stalled.set()
            with self._lock:
                self._lock.wait_for(lambda: near not in self._ends)


def _socket_for(address):
    if isinstance(address, Path):
        return socket.socket(socket.AF_UNIX), str(address)
    stream = socket.socket()
    stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return stream, ("127.0.0.1", address)


def _pump(source, sink, after_block=lambda sent: None):
    sent = 0
    with suppress(OSError):
        while block := source.recv(1 << 16):
            sink.sendall(block)
            after_block(sent := sent + len(block))
    _shut(source)
    _shut(sink)


def _shut(stream):
    with suppress(OSError):
        stream.shutdown(socket.SHUT_RDWR)
