"""Clients that read a reply slowly, or not at all."""

import random
import time
from urllib.parse import urlsplit

import psutil
import pytest

from tests.support.service import Cluster, until
from tests.support.sockets import Clients, is_closed

CONTENT = random.Random(1).randbytes(8_000_000)
SMALL_BUFFER = 4096


@pytest.fixture(scope="module")
def api(tmp_path_factory, migrated):
    with Cluster(tmp_path_factory.mktemp("readers"), template=migrated) as cluster:
        yield cluster.serve(send_timeout_seconds=2)


@pytest.fixture(scope="module")
def paths(api, tmp_path_factory):
    file, metadata = tmp_path_factory.mktemp("content") / "file", {"text": "x" * 900_000}
    file.write_bytes(CONTENT)
    job = api.complete(api.submit(file, jobType="echo", metadata=metadata))
    link = api.call("POST", f"/api/jobs/{job['id']}/links", 201)
    waiting = api.submit(jobType="scripted", payload={"needs": ["nobody"]}, metadata=metadata)
    return {
        "file": urlsplit(link["baseUrl"]).path + "copy.bin",
        "zip": urlsplit(link["zipUrl"]).path,
        "events": f"/api/jobs/{waiting['id']}/events",
        "job": f"/api/jobs/{job['id']}",
        "list": "/api/jobs",
    }


def open_outputs(service):
    return [file for file in psutil.Process(service.pid).open_files() if "copy.bin" in file.path]


def test_a_reader_that_takes_nothing_is_dropped(api, paths):
    with Clients(api.port) as clients:
        readers = {name: clients.get(path, buffer=SMALL_BUFFER) for name, path in paths.items()}

        for name, reader in readers.items():
            until(lambda reader=reader: is_closed(reader), f"the reader of the {name} to go", 30)
        until(lambda: not open_outputs(api), "their files to be closed", 30)
    assert '"ERROR"' not in api.log


def test_a_slow_reader_outlasts_the_timeout_and_gets_every_byte(api, paths):
    with Clients(api.port) as clients:
        slow = clients.reply(clients.get(paths["file"], buffer=SMALL_BUFFER))
        received = b""
        for _ in range(2):  # Each takes a whole timeout, in which less than a chunk is read.
            silent = clients.get(paths["file"], buffer=SMALL_BUFFER)
            while not is_closed(silent):
                received += slow.read(1000)
                time.sleep(0.05)

        assert received + slow.read() == CONTENT


def test_a_quiet_event_stream_is_not_dropped(api, paths):
    job = api.submit(jobType="scripted", payload={"needs": ["nobody"]})
    with api.events(job) as states, Clients(api.port) as clients:
        silent = clients.get(paths["file"], buffer=SMALL_BUFFER)
        until(lambda: is_closed(silent), "a timeout to pass")
        api.call("POST", f"/api/jobs/{job['id']}/cancel")

        assert [state["status"] for state in states][-1] == "CANCELLED"


@pytest.mark.parametrize("name", ["file", "zip"])
def test_little_is_read_ahead_of_many_slow_readers(api, paths, name):
    """What is read and not yet taken lies in the service's memory or in the kernel's."""
    counters = psutil.Process(api.pid).io_counters
    before = counters().read_chars
    with Clients(api.port) as clients:
        readers = [clients.get(paths[name], buffer=SMALL_BUFFER) for _ in range(300)]
        until(lambda: all(map(is_closed, readers)), "the readers to be dropped")

    assert 50_000 < (counters().read_chars - before) / 300 < 400_000
