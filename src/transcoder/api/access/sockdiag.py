"""Asks Linux about TCP sockets through sock_diag(7), as `ss` does.

psutil does not give a socket's user, and it parses all of /proc/net/tcp for each question.
"""

import errno
import os
import socket
import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address

Endpoint = tuple[IPv4Address | IPv6Address, int]

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY = 4, 20
_NLM_F_REQUEST, _NLM_F_DUMP = 0x1, 0x300
_NLMSG_ERROR, _NLMSG_DONE = 2, 3
_TCP_LISTEN = 10
_ALL_STATES, _NO_COOKIE = 0xFFFF_FFFF, b"\xff" * 8

_HEADER = struct.Struct("=IHH8x")  # nlmsghdr: length, type, flags.
_ENDS = struct.Struct("!HH16s16s")  # Local and remote port, then local and remote address.
_REQUEST = struct.Struct("=BB2xI36s4x8s")  # inet_diag_req_v2: family, protocol, states, id.
_REPLY = struct.Struct("=BB2x36s24xII")  # inet_diag_msg: family, state, id, uid, inode.


@dataclass(frozen=True)
class TcpSocket:
    address: IPv4Address | IPv6Address
    is_listening: bool
    uid: int
    inode: int  # 0 once its process has closed it, and then `uid` means nothing.


def connected_socket(local: Endpoint, remote: Endpoint) -> TcpSocket | None:
    """None if its process has closed it. OSError if it is unknown, or there is no sock_diag."""
    family = socket.AF_INET if local[0].version == 4 else socket.AF_INET6
    ends = _ENDS.pack(local[1], remote[1], local[0].packed, remote[0].packed)
    (found,) = _query(family, _ALL_STATES, ends, is_dump=False)
    # With no such connection, the kernel gives a listener on the local port if there is one.
    return found if found.inode and not found.is_listening else None


def listening_sockets() -> list[TcpSocket]:
    families = (socket.AF_INET, socket.AF_INET6)
    return [each for f in families for each in _query(f, 1 << _TCP_LISTEN, b"", is_dump=True)]


def _query(family: int, states: int, ends: bytes, *, is_dump: bool) -> Iterator[TcpSocket]:
    if sys.platform != "linux":
        raise OSError(errno.EAFNOSUPPORT, "sock_diag is only on Linux")
    flags = _NLM_F_REQUEST | (_NLM_F_DUMP if is_dump else 0)
    header = _HEADER.pack(_HEADER.size + _REQUEST.size, _SOCK_DIAG_BY_FAMILY, flags)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.settimeout(1)
        kernel.send(header + _REQUEST.pack(family, socket.IPPROTO_TCP, states, ends, _NO_COOKIE))
        for kind, body in _messages(kernel):
            if kind == _NLMSG_ERROR:
                code = -int.from_bytes(body[:4], sys.byteorder, signed=True)
                raise OSError(code, os.strerror(code))
            if kind == _NLMSG_DONE:
                return
            yield _parse(body)
            if not is_dump:
                return


def _messages(kernel: socket.socket) -> Iterator[tuple[int, bytes]]:
    while True:
        data = kernel.recv(1 << 16)
        while data:
            length, kind, _ = _HEADER.unpack_from(data)
            yield kind, data[_HEADER.size : length]
            data = data[(length + 3) & ~3 :]


def _parse(body: bytes) -> TcpSocket:
    family, state, ends, uid, inode = _REPLY.unpack_from(body)
    packed = _ENDS.unpack(ends)[2]
    address = ip_address(packed[:4] if family == socket.AF_INET else packed)
    return TcpSocket(address, state == _TCP_LISTEN, uid, inode)
