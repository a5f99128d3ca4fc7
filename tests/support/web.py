"""A web server on loopback that answers as a test tells it to, and raw requests that break off."""

import socket
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class ReceivedRequest:
    path: str
    headers: dict
    body: bytes


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.received.append(
            ReceivedRequest(
                self.path, {name.lower(): value for name, value in self.headers.items()}, body
            )
        )
        with suppress(ConnectionError):
            self.server.answer(self)

    do_HEAD = do_POST = do_PUT = do_DELETE = do_GET

    def reply(self, status=200, body=b"", headers=None, length=None):
        """A `length` past the body's makes a transfer that is cut."""
        self.send_response(status)
        self.send_header("Content-Length", str(len(body) if length is None else length))
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def web_server(answer=lambda request: request.reply(), port=0, tls=None):
    server = ThreadingHTTPServer(("127.0.0.1", port), _Handler)
    if tls is not None:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.answer, server.received = answer, []
    server.url = f"http://127.0.0.1:{server.server_port}"
    thread = threading.Thread(target=server.serve_forever, args=[0.02])
    thread.start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
        thread.join()


@contextmanager
def begun_request(service, method, path, headers, body=b""):
    """Sends the head and the start of a body, and yields the open socket."""
    if service.key:
        headers = headers | {"Authorization": f"Bearer {service.key}"}
    lines = [f"{method} {path} HTTP/1.1", "Host: localhost"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    with socket.create_connection(("127.0.0.1", service.port), timeout=60) as connection:
        connection.sendall("\r\n".join([*lines, "", ""]).encode() + body)
        yield connection


def status_of(connection):
    return int(connection.recv(65536).split()[1])


def refusal(reply):
    """The status and code of an error, after checking its envelope."""
    body = reply.json()
    assert set(body) == {"status", "message", "data", "code"}, body
    assert body["status"] == reply.status_code
    return reply.status_code, body["code"]
