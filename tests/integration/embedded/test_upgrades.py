"""Upgrades, from a channel that the tests publish to."""

import gc
import socket
import subprocess
from dataclasses import replace

import pytest

from tests.support.channel import publish
from tests.support.service import Cluster, free_port
from transcoder.cli.diagnostics.checks import run_check
from transcoder.cli.runtime import Runtime
from transcoder.domain.errors import SetupError
from transcoder.embedded.catalogue import CATALOGUE
from transcoder.embedded.programs import Programs
from transcoder.embedded.upgrades import find_offers, prune, upgrade


@pytest.fixture
def channel(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))  # Hides the machine's programs.
    monkeypatch.setenv("TRANSCODER_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TRANSCODER_CONDA_CHANNEL", (tmp_path / "channel").as_uri())
    monkeypatch.setattr("transcoder.cli.diagnostics.programs._CHANNEL_SECONDS", 120)
    return tmp_path / "channel"


def publish_redis(channel, version, banner=None, **options):
    script = f"#!/bin/sh\necho {banner or f'v={version}'}\n"
    publish(channel, "redis-server", version, {"redis-server": script}, **options)


def new_process():
    return Runtime(None).programs


async def test_an_upgrade_leaves_a_running_service_its_build(channel, tmp_path):
    publish_redis(channel, "7.2.9")
    running = new_process()
    old = await running.get("redis-server")
    assert (await run_check("upgrades", Runtime(None))).state == "ok"
    for version in ("7.2.10", "9.0.0"):  # The second is beyond what we support.
        publish_redis(channel, version)
    check = await run_check("upgrades", Runtime(None))
    assert (check.state, "Redis 7.2.9 to 7.2.10" in check.detail) == ("note", True)

    command = Cluster(tmp_path).run
    assert "Upgraded Redis 7.2.9 to 7.2.10" in command("programs", "upgrade").stdout
    assert "is in use" in command("programs", "prune").stdout

    assert await running.get("redis-server") == old
    assert subprocess.check_output([old]) == b"v=7.2.9\n"
    assert (await new_process().find("redis-server")).version == "7.2.10"
    assert (await run_check("upgrades", Runtime(None))).state == "ok"
    del running
    gc.collect()
    assert "is in use" in command("programs", "prune", tesseract=old).stdout
    assert [is_removed for _, is_removed in prune(new_process())] == [True]
    assert not old.exists()
    assert (await new_process().find("redis-server")).version == "7.2.10"


async def test_postgres_stays_within_its_major_version(channel, tmp_path):
    def publish_postgres(version):
        script = f"#!/bin/sh\necho '(PostgreSQL) {version}'\n"
        publish(channel, "postgresql", version, {"postgres": script, "initdb": script})

    def process():
        entry = replace(CATALOGUE["postgres"], folders=(), refuses_root=False)
        return Programs(tmp_path / "cache", catalogue={"postgres": entry}, channel=channel.as_uri())

    for version in ("16.1", "17.1"):
        publish_postgres(version)
    await process().get("postgres")
    await process().get("postgres", major=16)
    for version in ("16.2", "17.2", "18.0"):
        publish_postgres(version)

    for offer in await find_offers(process()):
        await upgrade(process(), offer)

    found = [await process().find("postgres", major=major) for major in (16, 17, 18)]
    assert [each and each.version for each in found] == ["16.2", "17.2", None]


async def test_a_rebuild_and_a_newer_library_are_offered(channel):
    publish(channel, "library", "1", {"library": ""})
    publish_redis(channel, "8.0", depends=["library"])
    await new_process().get("redis-server")

    publish(channel, "library", "2", {"library": ""})
    (first,) = await find_offers(new_process())
    publish_redis(channel, "8.0", build=1)
    (second,) = await find_offers(new_process())

    assert (first.newer, first.has_newer_libraries) == (None, True)
    assert second.newer == "8.0 build 1"


async def test_a_newer_build_that_does_not_run_is_not_kept(channel):
    publish_redis(channel, "8.0")
    old = await new_process().get("redis-server")
    publish_redis(channel, "8.1", banner="Illegal instruction")
    (offer,) = await find_offers(new_process())

    with pytest.raises(SetupError, match="the old one stays"):
        await upgrade(new_process(), offer)

    assert list(prune(new_process())) == []
    assert await new_process().get("redis-server") == old


async def test_doctor_is_fine_without_the_channel(channel, monkeypatch):
    publish_redis(channel, "8.0")
    await new_process().get("redis-server")
    monkeypatch.setattr("transcoder.cli.diagnostics.programs._CHANNEL_SECONDS", 1)

    with socket.create_server(("127.0.0.1", 0)) as silent:
        for port in (free_port(), silent.getsockname()[1]):
            monkeypatch.setenv("TRANSCODER_CONDA_CHANNEL", f"http://127.0.0.1:{port}/channel")
            check = await run_check("upgrades", Runtime(None))
            assert (check.state, check.detail.partition(":")[0]) == ("ok", "Unknown")

    monkeypatch.setenv("TRANSCODER_AUTO_INSTALL", "false")
    assert await run_check("upgrades", Runtime(None)) is None
    with pytest.raises(SetupError, match="TRANSCODER_AUTO_INSTALL"):
        await find_offers(new_process())
