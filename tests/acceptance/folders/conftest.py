import json
import signal
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.support.service import COMMAND, Cluster, Process, until


class _Forwarding(BaseHTTPRequestHandler):
    """Passes on only whole requests, so what it counts is what the service received."""

    def forward(self):
        proxy, length = self.server, int(self.headers.get("Content-Length", 0))
        self.body = self.rfile.read(length)
        if len(self.body) < length:
            return
        with proxy.lock:  # One upload at a time, so none is still on its way after a `fault`.
            after = proxy.fault(self)
            headers = {k: v for k, v in self.headers.items() if k != "Content-Length"}
            request = proxy.http.build_request(
                self.command, self.path, headers=headers, content=self.body
            )
            try:
                reply = proxy.http.send(request, stream=True)
            except httpx.HTTPError:
                return
            if self.command == "PATCH" and reply.is_success:
                proxy.uploaded += len(self.body)
            if after:
                after()
        with suppress(OSError, httpx.HTTPError):
            if not after:
                self.send_response_only(reply.status_code)
                for name, value in reply.headers.items():
                    if name != "transfer-encoding":
                        self.send_header(name, value)
                self.end_headers()
                for chunk in reply.iter_raw():
                    self.wfile.write(chunk)
        reply.close()

    do_GET = do_HEAD = do_POST = do_PATCH = do_DELETE = forward


class Proxy(ThreadingHTTPServer):
    """`fault` sees each request. If it returns a function, that runs in place of the reply."""

    request_queue_size = 128

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), _Forwarding)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.http = httpx.Client(base_url=url, timeout=120, verify=False)
        self.lock, self.uploaded, self.fault = threading.Lock(), 0, lambda request: None

    def handle_error(self, *request):
        pass  # A killed command resets its connections.


class Folders:
    """Runs `submit in --out out` through a proxy. Its jobs have an external id of their own."""

    def __init__(self, cluster, service, proxy):
        self.cluster, self.service, self.proxy = cluster, service, proxy
        self.source, self.out = cluster.folder / "in", cluster.folder / "out"
        self.source.mkdir()

    def write(self, files):
        for name, content in files.items():
            (self.source / name).parent.mkdir(parents=True, exist_ok=True)
            (self.source / name).write_bytes(content)

    def _arguments(self, options):
        tag = self.cluster.folder.name
        return ["submit", "in", "--out", "out", "--external-id", tag, *options]

    def run(self, *options, expect=0, **settings):
        done = self.cluster.run(*self._arguments(options), **{"url": self.proxy.url} | settings)
        assert (done.returncode, "Traceback" in done.stderr) == (expect, False), done.stderr
        return done

    def statuses(self, *options, **settings):
        files = json.loads(self.run("--json", *options, **settings).stdout)["files"]
        return {each["source"]: each["status"] for each in files}

    def start(self, *options):
        log = self.cluster.folder / f"submit-{len(self.cluster.processes)}.log"
        environment = self.cluster.environment(url=self.proxy.url)
        self.cluster.processes.append(
            Process([*COMMAND, *self._arguments(options)], environment, log)
        )
        return self.cluster.processes[-1]

    def interrupt(self, is_the_moment, number=signal.SIGKILL, options=()):
        """The service gets the request that `is_the_moment` picks, and its reply is lost."""

        def stop():
            self.proxy.fault = lambda request: None
            command.stop(number)

        with self.proxy.lock:
            self.proxy.fault = lambda request: is_the_moment(request) and stop
            command = self.start(*options)
        until(lambda: command.popen.poll() is not None, "the command's end")
        assert command.popen.returncode in (-number, 128 + number), command.log
        return command

    def jobs(self):
        query = {"externalId": self.cluster.folder.name, "size": 500}
        return self.service.call("GET", "/api/jobs", params=query)["items"]

    def results(self):
        files = (path for path in self.out.rglob("*") if ".transcoder" not in path.parts)
        return {
            str(each.relative_to(self.out)): each.read_bytes() for each in files if each.is_file()
        }


@pytest.fixture
def folders_on():
    proxies = []

    def make(cluster, service):
        proxies.append(proxy := Proxy(service.url))
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        return Folders(cluster, service, proxy)

    yield make
    for proxy in proxies:
        proxy.shutdown()
        proxy.server_close()
        proxy.http.close()


@pytest.fixture
def folders(folders_on, service, tmp_path):
    with Cluster(tmp_path) as commands:
        yield folders_on(commands, service)
