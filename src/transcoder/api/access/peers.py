"""Identifies the process at the other end of a loopback connection.

nginx with only `proxy_pass` sends the same headers as curl, so a service with no key asks the
operating system. A peer that cannot be identified is refused.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path, PurePath

import psutil
from anyio.to_thread import run_sync

from transcoder.api.access.sockdiag import Endpoint, TcpSocket, connected_socket, listening_sockets
from transcoder.concurrency.single_flight import SingleFlight

Address = tuple[str, int]
Ends = tuple[Endpoint, Endpoint]  # The client's, then the service's.

# `ssh` connects for `ssh -R`, which publishes a port. `sshd` connects for `ssh -L`, on behalf of a
# user who has logged in, and is not listed.
_PROXY = re.compile(
    r"(nginx|openresty|angie|tengine|apache2?|httpd|lighttpd|caddy|traefik|haproxy|envoy|h2o"
    r"|varnishd|cache-main|squid|tinyproxy|pound|hitch|stunnel\d?|socat|ncat|rinetd|xinetd"
    r"|systemd-socket|docker-proxy|rootlessport|rootlesskit|slirp4netns|pasta"
    r"|cloudflared|ngrok|tailscaled|frpc|rathole|bore|chisel|tor|ssh(?!-))\b"
)
_MAX_CONNECTIONS = 4096


@dataclass(frozen=True)
class Peer:
    uid: int
    proxy: str | None = None
    listens_publicly: bool = False


class Peers:
    def __init__(self) -> None:
        self._known: dict[Address, tuple[Address, Peer]] = {}
        self._lookup = SingleFlight(self._identify)
        self._last_pid = 0

    async def refusal_reason(self, client: Address, server: Address) -> str | None:
        """Why this connection is not the operator's own, in words that follow "this request"."""
        peer = await self._peer(client, server)
        if peer is None:
            return "comes from a process that could not be identified"
        if peer.proxy:
            return f"came through a proxy ({peer.proxy})"
        if peer.uid not in _operator_uids():
            return "comes from another user's process, such as a proxy"
        if peer.listens_publicly:
            return "comes from a server that other machines can reach, such as a proxy"
        return None

    async def _peer(self, client: Address, server: Address) -> Peer | None:
        # A later connection may have the same port. uvicorn makes one `client` for each connection.
        if (known := self._known.get(client)) and known[0] is client:
            return known[1]
        peer = await self._lookup.get((_endpoint(*client), _endpoint(*server)))
        if peer is not None:
            self._known[client] = (client, peer)
            if len(self._known) > _MAX_CONNECTIONS:
                del self._known[next(iter(self._known))]
        return peer

    async def _identify(self, connections: list[Ends]) -> dict[Ends, Peer]:
        return await run_sync(self._identify_now, connections)

    def _identify_now(self, connections: list[Ends]) -> dict[Ends, Peer]:
        sockets: dict[Ends, TcpSocket] = {}
        others = set()
        for ends in connections:
            try:
                if found := connected_socket(*ends):
                    sockets[ends] = found
            except OSError:
                others.add(ends)
        peers: dict[Ends, Peer] = {}
        with suppress(OSError, psutil.Error):
            peers |= self._by_inode(sockets)
            peers |= _by_address(others)
        return peers

    def _by_inode(self, sockets: dict[Ends, TcpSocket]) -> dict[Ends, Peer]:
        trusted = _operator_uids()
        peers = {ends: Peer(each.uid) for ends, each in sockets.items() if each.uid not in trusted}
        wanted = {ends: each for ends, each in sockets.items() if ends not in peers}
        if not wanted:
            return peers
        public = {each.inode for each in listening_sockets() if not is_loopback(each.address)}
        unreadable: dict[int, list[int]] = {}
        for pid, uid in self._processes({each.uid for each in wanted.values()}):
            try:
                held = _socket_inodes(pid)
                for ends in [ends for ends, each in wanted.items() if each.inode in held]:
                    peers[ends] = Peer(uid, _proxy_name(pid), not held.isdisjoint(public))
                    self._last_pid = pid
                    del wanted[ends]
            except PermissionError:
                unreadable.setdefault(uid, []).append(pid)
            except (FileNotFoundError, ProcessLookupError, psutil.Error):
                continue
            if not wanted:
                break
        # The files of root's processes and of sshd's are private, so any of them may be the peer.
        # The socket must still be open, or a readable process may have closed it during the scan.
        for ends, each in wanted.items():
            with suppress(OSError):
                if each.uid in unreadable and connected_socket(*ends) == each:
                    peers[ends] = Peer(each.uid, _any_proxy(unreadable[each.uid]))
        return peers

    def _processes(self, uids: set[int]) -> Iterator[tuple[int, int]]:
        """The likeliest first: the last peer, and then the newest."""
        for pid in sorted(psutil.pids(), key=lambda pid: (pid != self._last_pid, -pid)):
            with suppress(OSError):
                if (uid := Path(f"/proc/{pid}").stat().st_uid) in uids:
                    yield pid, uid


def _by_address(wanted: set[Ends]) -> dict[Ends, Peer]:
    """For macOS, and for a Linux without sock_diag. It finds only processes that we may read."""
    peers: dict[Ends, Peer] = {}
    for pid in sorted(psutil.pids(), reverse=True) if wanted else ():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            sockets = process.net_connections("tcp")
            held = {(_endpoint(*s.laddr), _endpoint(*s.raddr)) for s in sockets if s.raddr}
            if found := held & wanted:
                bound = [s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN]
                is_public = not all(is_loopback(ip_address(host)) for host in bound)
                peer = Peer(process.uids().effective, _proxy_name(pid), is_public)
                peers |= dict.fromkeys(found, peer)
        if len(peers) == len(wanted):
            break
    return peers


def _operator_uids() -> set[int]:
    """Those who can read the data directory anyway: our user, root, and whoever ran `sudo`."""
    uid, sudo_uid = os.geteuid(), os.environ.get("SUDO_UID", "")
    return {0, int(sudo_uid) if uid == 0 and sudo_uid.isdecimal() else uid}


def _socket_inodes(pid: int) -> set[int]:
    inodes = set()
    with os.scandir(f"/proc/{pid}/fd") as files:
        for file in files:
            with suppress(FileNotFoundError):
                target = os.readlink(file.path)  # noqa: PTH115 - A Path costs more than the call.
                if target.startswith("socket:["):
                    inodes.add(int(target[8:-1]))
    return inodes


def _proxy_name(pid: int) -> str | None:
    process = psutil.Process(pid)
    title = process.cmdline()[:1]  # nginx's workers name it there, whatever its file is called.
    names = (process.name(), *(PurePath(first).name for first in title))
    return next((match[1] for name in names if (match := _PROXY.match(name))), None)


def _any_proxy(pids: list[int]) -> str | None:
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            # nginx's master runs as root, and leaves all connections to its workers.
            is_master = " ".join(psutil.Process(pid).cmdline()).startswith("nginx: master")
            if not is_master and (name := _proxy_name(pid)):
                return name
    return None


def _endpoint(host: str, port: int) -> Endpoint:
    return _unmapped(ip_address(host)), port


def is_loopback(address: IPv4Address | IPv6Address) -> bool:
    return _unmapped(address).is_loopback


def _unmapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    return getattr(address, "ipv4_mapped", None) or address
