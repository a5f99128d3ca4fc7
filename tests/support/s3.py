"""A real S3 server for tests: SeaweedFS from conda-forge, on loopback."""

import asyncio
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.programs import cached_programs
from tests.support.service import free_port
from transcoder.embedded.catalogue import Program

BUCKET = "media"
_ACCESS_KEY, _SECRET_KEY = "test-access-key", "test-secret-key"
_SEAWEEDFS = Program(
    title="SeaweedFS",
    command="weed",
    package="seaweedfs",
    wanted=">=4.18,<5",
    version_argument="version",
    version_pattern=r"version \w+ (\d\S*)",
    oldest=(4, 18),
)
# Runs the server until our end of its stdin closes, so that a killed test run leaves none behind.
_TETHER = '"$@" </dev/null & read -r _; kill -9 $!; wait'
_PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


class S3Server:
    """`url` and `env` are the settings with which a process uses it."""

    def __init__(self, directory: Path):
        self._directory = directory
        self._ports = {name: free_port() for name in _PORTS}
        self._files = f"http://127.0.0.1:{self._ports['filer.port']}/buckets/{BUCKET}/"
        self._weed = _weed()
        self._gateway = ExitStack()
        self.url = f"s3://{BUCKET}/transcoder"
        # An endpoint and static credentials: without them obstore would ask the network for some.
        self.env = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": _ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": _SECRET_KEY,
            "AWS_REGION": "us-east-1",
        }

    def start(self):
        """Start the S3 gateway. After `stop` it comes back with its files and its port."""
        credentials = [{"accessKey": _ACCESS_KEY, "secretKey": _SECRET_KEY}]
        identity = {"name": "tests", "credentials": credentials, "actions": ["Admin"]}
        (self._directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self._gateway.enter_context(
            self._running(
                *("s3", "-ip.bind=127.0.0.1", "-config=s3.json", "-localSocket=s3.sock"),
                f"-filer=127.0.0.1:{self._ports['filer.port']}.{self._ports['filer.port.grpc']}",
                *(f"-port={self._ports['s3.port']}", f"-port.grpc={self._ports['s3.port.grpc']}"),
                "-port.iceberg=0",
            )
        )
        self._until_success("GET", f"{self.env['AWS_ENDPOINT_URL']}/healthz")

    def stop(self):
        """Kill the S3 gateway, as a crash would."""
        self._gateway.close()

    def put(self, key, content):
        httpx.put(self._files + key, content=content).raise_for_status()

    def unfinished_uploads(self):
        reply = httpx.get(f"{self._files}.uploads/", headers={"Accept": "application/json"})
        return [] if reply.status_code == 404 else reply.json()["Entries"] or []

    @contextmanager
    def backend(self):
        """Run what is behind the gateway. It stays up, because its start takes 15 s."""
        with self._running(
            *("server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.peers=none"),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-volume.max=100"),
            *("-volume.minFreeSpace=100MiB", "-filer", "-filer.localSocket=filer.sock"),
            *(f"-{name}={port}" for name, port in self._ports.items()),
        ):
            # The first write makes the bucket. The second waits until the master has warmed up.
            for _ in range(2):
                self._until_success("PUT", f"{self._files}ready", b"ready")
            yield
        for name, port in self._ports.items():
            Path(f"/tmp/seaweedfs-{name.partition('.')[0]}-grpc-{port}.sock").unlink(True)

    @contextmanager
    def _running(self, *arguments):
        with (
            (self._directory / "log").open("ab") as log,
            subprocess.Popen(
                ["/bin/sh", "-c", _TETHER, "tether", self._weed, "-logtostderr", *arguments],
                cwd=self._directory,
                env={"HOME": str(self._directory)},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            ),
        ):
            yield

    def _until_success(self, method, url, content=None):
        deadline = time.monotonic() + 90
        with httpx.Client(trust_env=False, timeout=30) as client:
            while time.monotonic() < deadline:
                with suppress(httpx.TransportError):
                    if client.request(method, url, content=content).is_success:
                        return
                time.sleep(0.05)
        raise TimeoutError((self._directory / "log").read_text()[-3000:])


@contextmanager
def s3_server(directory: Path):
    directory.mkdir(parents=True, exist_ok=True)
    server = S3Server(directory)
    with server.backend():
        try:
            server.start()
            yield server
        finally:
            server.stop()


def _weed():
    programs = cached_programs(catalogue={"seaweedfs": _SEAWEEDFS})
    with ThreadPoolExecutor(1) as thread:  # The caller's thread may be running a loop.
        return thread.submit(asyncio.run, programs.get("seaweedfs")).result()
