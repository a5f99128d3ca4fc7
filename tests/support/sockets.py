"""Clients that no HTTP library would be: slow, silent or unfinished."""

import http.client
import json
import resource
import select
import socket
from contextlib import ExitStack

from tests.support.service import TIMEOUT


class Clients(ExitStack):
    """Connections to one port on loopback, closed together."""

    def __init__(self, port):
        super().__init__()
        self._port = port
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(4096, hard)), hard))

    def connect(self, sending=b"", *, buffer=None):
        client = self.enter_context(socket.socket())
        client.settimeout(TIMEOUT)
        if buffer:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, buffer)
        client.connect(("127.0.0.1", self._port))
        client.sendall(sending)
        return client

    def get(self, path, **options):
        return self.connect(request_head(path), **options)

    def reply(self, client):
        reply = self.enter_context(http.client.HTTPResponse(client))
        reply.begin()
        return reply

    def refusal(self, client):
        reply = self.reply(client)
        return reply.status, json.load(reply)["code"]


def request_head(path, *headers, method="GET"):
    return "\r\n".join([f"{method} {path} HTTP/1.1", "Host: localhost", *headers, "", ""]).encode()


def is_closed(client):
    """Whether the service has closed it. Reads nothing."""
    poll = select.poll()
    poll.register(client, select.POLLRDHUP)
    return bool(poll.poll(0))
