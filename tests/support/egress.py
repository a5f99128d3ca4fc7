"""An egress proxy with a private CA: the only way to an https:// address of one test server."""

import asyncio
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import certifi

_NEW = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1"


@contextmanager
def egress_proxy(folder, port):
    """`url` leads to the plain HTTP server on `port`, for a client with `env` that trusts `ca`."""
    for command in (
        f"{_NEW} -subj /CN=private -keyout ca.key -out ca.pem",
        f"{_NEW} -subj /CN=localhost -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key"
        " -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(command.split(), cwd=folder, capture_output=True, check=True)
    bundle = folder / "bundle.pem"  # As operators make it: the public CAs, and then their own.
    bundle.write_bytes(Path(certifi.where()).read_bytes() + (folder / "ca.pem").read_bytes())
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "server.pem", folder / "server.key")
    stop = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # It does not listen, so going round the proxy fails.
        proxy = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=asyncio.run, args=[_serve(listener, tls, port, stop)])
        thread.start()
        try:
            yield SimpleNamespace(
                url=f"https://localhost:{closed.getsockname()[1]}",
                ca=str(bundle),
                env={"HTTPS_PROXY": proxy},
            )
        finally:
            stop.set()
            thread.join()


async def _serve(listener, tls, port, stop):
    async def tunnel(reader, writer):
        with suppress(OSError, EOFError, asyncio.CancelledError):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await writer.start_tls(tls)
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(_pump(reader, far_writer), _pump(far_reader, writer))
        writer.transport.abort()

    server = await asyncio.start_server(tunnel, sock=listener)
    await asyncio.to_thread(stop.wait)
    server.close()


async def _pump(reader, writer):
    try:
        while block := await reader.read(1 << 16):
            writer.write(block)
            await writer.drain()
    finally:
        writer.close()
