"""Real `transcoder` processes, for tests and benchmarks."""

import json
import os
import secrets
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from transcoder.embedded.datadir import DataDir

FINAL = {"COMPLETED", "FAILED", "DEAD_LETTER", "CANCELLED"}
TIMEOUT = 120
ROOT = Path(__file__).parents[2]
COMMAND = (sys.executable, "-m", "transcoder")
# Each of pytest's four processes has ports of its own, and so has a program that runs beside them.
_PROCESS = int(os.environ.get("PYTEST_XDIST_WORKER", "gw4").removeprefix("gw")) % 5
_PORTS = iter(range(10_000 + 5 * secrets.randbelow(2000) + _PROCESS, 32_768, 5))
_NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Loading certificates for each client is slow.


def until(condition, what="a condition", timeout=TIMEOUT):
    """Poll for what no event tells of, and return the first value that is true."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def free_port():
    """Never the same twice, nor one that the system could give to a socket before it is used."""
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


def variables(settings):
    """`retry_delay=1` is TRANSCODER_RETRY_DELAY. Names in capitals pass as they are."""
    return {
        name if name.isupper() else f"TRANSCODER_{name.upper()}": str(value)
        for name, value in settings.items()
    }


def wrapper_folders(*programs):
    """A test's wrapper script keeps its markers and gates beside it, so the sandbox opens that."""
    paths = [Path(each) for each in programs if each and Path(each).is_file()]
    return tuple(path.parent for path in paths if path.read_bytes().startswith(b"#!"))


def register_plugins(folder, **targets):
    """Make `name="module:object"` entry points visible to processes with the returned path."""
    info = folder / "local_job_types-0.dist-info"
    info.mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: local-job-types\nVersion: 0\n")
    lines = "".join(f"{name} = {target}\n" for name, target in targets.items())
    (info / "entry_points.txt").write_text(f"[transcoder.job_types]\n{lines}")
    return os.pathsep.join([str(folder), str(ROOT)])


def stored_keys(root):
    """The keys in local storage, with unfinished writes and without the store's marker."""
    found = [Path(at, name) for at, _, names in os.walk(root) for name in names]
    return {path.relative_to(root).as_posix() for path in found} - {"store-id"}


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Process:
    def __init__(self, command, env, log):
        self.log_path = log
        with log.open("ab") as output:
            self.popen = subprocess.Popen(
                command,
                env=env,
                cwd=log.parent,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.pid = self.popen.pid

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_for_log(self, text):
        def is_logged():
            has_ended = self.popen.poll() is not None
            log = self.log
            assert text in log or not has_ended, f"it ended without saying {text!r}:\n{log}"
            return text in log

        until(is_logged, repr(text))

    def descendants(self, name=""):
        found = []
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(self.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    if child.name().startswith(name) and is_alive(child):
                        found.append(child)
        return found

    def send(self, number):
        self.popen.send_signal(number)

    def stop(self, number=signal.SIGTERM):
        self.send(number)
        return self.popen.wait(TIMEOUT)

    def kill(self):
        self.stop(signal.SIGKILL)


class Service(Process):
    """A `serve`, and its API."""

    def __init__(self, command, env, log, port):
        super().__init__(command, env, log)
        self.port = port
        self.data = DataDir(Path(env["TRANSCODER_DATA_DIR"]))
        self.url = f"http://127.0.0.1:{port}"
        self.key = env.get("TRANSCODER_API_KEY")
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        self.http = httpx.Client(
            base_url=self.url, headers=headers, timeout=TIMEOUT, verify=_NO_TLS
        )

    def call(self, method, path, expect=200, **request):
        reply = self.http.request(method, path, **request)
        assert reply.status_code == expect, reply.text
        return reply.json()["data"]

    def post_job(self, file=None, headers=None, **fields):
        """The raw reply to a submit: a form if there is a file, and JSON if not."""
        if file is None:
            return self.http.post("/api/jobs", json=fields, headers=headers)
        texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in fields.items()}
        with Path(file).open("rb") as content:
            files = {"file": (Path(file).name, content)}
            return self.http.post("/api/jobs", data=texts, files=files, headers=headers)

    def submit(self, file=None, **fields):
        reply = self.post_job(file, **fields)
        assert reply.status_code == 201, reply.text
        return reply.json()["data"]

    def job(self, job):
        return self.call("GET", f"/api/jobs/{job['id']}")

    def attempts(self, job):
        return self.call("GET", f"/api/jobs/{job['id']}/attempts")

    def stored(self, prefix=""):
        return {key for key in stored_keys(self.data.storage) if key.startswith(prefix)}

    def workers(self):
        return self.call("GET", "/api/jobs/workers")

    @contextmanager
    def events(self, job):
        with self.http.stream("GET", f"/api/jobs/{job['id']}/events") as reply:
            reply.raise_for_status()
            yield (json.loads(line[6:]) for line in reply.iter_lines() if line.startswith("data: "))

    def wait(self, job, condition=lambda job: job["status"] in FINAL):
        """The job's first state that meets the condition. Retries while Postgres is down."""

        def follow():
            with suppress(httpx.HTTPError), self.events(job) as states:
                for state in states:
                    if condition(state):
                        return state
                    assert state["status"] not in FINAL, f"it ended first: {state}"
            return None

        return until(follow, "the job")

    def complete(self, job):
        ended = self.wait(job)
        assert ended["status"] == "COMPLETED", (ended, self.attempts(job))
        return ended

    def download(self, job, to, path=None):
        reply = self.http.get(f"/api/jobs/{job['id']}/{f'files/{path}' if path else 'download'}")
        assert reply.status_code == 200, reply.text
        to.write_bytes(reply.content)
        return to


class Cluster:
    """Keyword arguments are settings. Those in `settings` go to every process."""

    def __init__(self, folder, *, quiet=False, template=None, **settings):
        self._template = template
        self._quiet = quiet
        self.folder = folder
        self.data = DataDir(folder / "data")
        self.port = free_port()
        plugins = register_plugins(
            folder / "plugins",
            scripted="tests.support.scripted:SCRIPTED",
            echo="tests.support.scripted:ECHO",
        )
        self.settings = {"data_dir": self.data.path, "PYTHONPATH": plugins, **settings}
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in reversed(self.processes):
            if process.popen.poll() is None:
                process.send(signal.SIGCONT)
                process.send(signal.SIGINT)  # A second signal skips the drain.
                try:
                    process.stop()
                except subprocess.TimeoutExpired:
                    process.kill()
            if isinstance(process, Service):
                process.http.close()
            if not self._quiet:  # pytest shows this only for a test that failed.
                print(f"--- {process.log_path.name}\n{process.log[-6000:]}")
        if self._template:  # pytest keeps a shared fixture's folder until the run ends.
            shutil.rmtree(self.data.postgres, ignore_errors=True)

    def environment(self, **settings):
        settings = self.settings | settings
        programs = (settings.get(name) for name in ("ffmpeg", "ffprobe", "tesseract"))
        if folders := wrapper_folders(*programs):
            settings = {"sandbox_write_paths": ":".join(map(str, folders))} | settings
        return os.environ | variables(settings)

    def serve(self, workers=2, *, port=None, wait=True, wrapper=(), **settings):
        """After a stop, another comes up at the same address."""
        port = port or self.port
        if self._template and not self.data.path.exists() and "database_url" not in settings:
            subprocess.run(["cp", "-Rp", self._template, self.data.path], check=True)
        command = [*wrapper, *COMMAND, "serve", "--workers", str(workers), "--port", str(port)]
        service = Service(command, self.environment(**settings), self._log("serve"), port)
        self.processes.append(service)
        if wait:
            service.wait_for_log("Ready for work" if workers else "Transcoder is running")
        return service

    def worker(self, workers=1, *, wait=True, wrapper=(), **settings):
        command = [*wrapper, *COMMAND, "worker", "--workers", str(workers)]
        worker = Process(command, self.environment(**settings), self._log("worker"))
        self.processes.append(worker)
        if wait:
            worker.wait_for_log("Ready for work")
        return worker

    def run(self, *arguments, **settings):
        """A command that ends by itself."""
        return subprocess.run(
            [*COMMAND, *map(str, arguments)],
            env=self.environment(**{"url": f"http://127.0.0.1:{self.port}", **settings}),
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
        )

    def stored(self):
        return stored_keys(self.data.storage)

    def _log(self, kind):
        return self.folder / f"{kind}-{len(self.processes)}.log"
