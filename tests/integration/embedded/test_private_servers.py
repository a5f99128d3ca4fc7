import asyncio
import os
import shutil
import signal
import subprocess
import sys
from contextlib import aclosing, asynccontextmanager, suppress

import anyio
import asyncpg
import psutil
import pytest
import redis.asyncio as redis

from tests.support.internals import postgres_pid, redis_pid
from tests.support.programs import cached_programs
from tests.support.service import ROOT, is_alive
from transcoder.domain.errors import SetupError
from transcoder.embedded.datadir import DataDir
from transcoder.embedded.postgres import private_postgres
from transcoder.embedded.redis import private_redis

OWNER = """
import asyncio, pathlib, sys, uvloop
from tests.support.programs import cached_programs
from transcoder.embedded import datadir, postgres, redis

async def main():
    data = datadir.DataDir(pathlib.Path(sys.argv[1]))
    found = cached_programs()
    with data.own():
        async with postgres.private_postgres(data, found), redis.private_redis(data, found):
            print("ready", flush=True)
            await asyncio.Event().wait()

uvloop.run(main())
"""


@asynccontextmanager
async def servers(data, **options):
    programs = cached_programs(**options)
    with data.own():
        async with private_postgres(data, programs), private_redis(data, programs):
            yield


async def ask(data, query):
    connection = await asyncpg.connect(data.database_url)
    try:
        return await connection.fetchval(query)
    finally:
        await connection.close()


async def ping(data):
    async with aclosing(redis.from_url(data.redis_url)) as client:
        return await client.ping()


async def eventually(check):
    with anyio.fail_after(60):
        while True:
            with suppress(OSError, asyncpg.PostgresError, redis.ConnectionError):
                if answer := await check():
                    return answer
            await anyio.sleep(0.02)


def processes(data):
    postmaster = psutil.Process(postgres_pid(data))
    return [postmaster, *postmaster.children(), psutil.Process(redis_pid(data))]


async def all_end(watched):
    async def ended():
        return not any(map(is_alive, watched))

    await eventually(ended)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    data = DataDir(tmp_path_factory.mktemp("original"))

    async def fill():
        async with servers(data):
            await ask(data, "CREATE TABLE notes AS SELECT 'kept' AS note")

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.run(fill())
    return data


@pytest.fixture
def data(original, tmp_path):
    """A copy, whose files belong to whoever made it."""
    return DataDir(shutil.copytree(original.path, tmp_path / "data"))


async def test_a_new_directory_with_an_awkward_name_and_a_half_made_database_works(tmp_path):
    data = DataDir(tmp_path / ('it\'s "mine", 100% é $HOME ' + "long" * 30))
    (data.postgres / "draft").mkdir(parents=True)
    (data.postgres / "draft" / "PG_VERSION").write_text("9")
    async with servers(data):
        assert await ask(data, "SHOW server_encoding") == "UTF8"
        assert int(await ask(data, "SHOW server_version_num")) // 10000 == data.postgres_major()
        assert await ping(data)


async def test_the_servers_are_durable_and_private(data, monkeypatch):
    monkeypatch.setenv("PGPORT", "1")
    monkeypatch.setenv("PGDATA", "/nonexistent")
    async with servers(data):
        assert await ask(data, "SHOW fsync") == "on"
        assert await ask(data, "SHOW listen_addresses") == ""
        async with aclosing(redis.from_url(data.redis_url, decode_responses=True)) as client:
            assert await client.config_get("port", "save") == {"port": "0", "save": ""}
        for folder in (data.postgres, data.redis):
            assert folder.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("ending", ["return", "error", "anyio cancel", "asyncio cancel"])
async def test_leaving_stops_both_cleanly_and_only_then(data, ending):
    watched, last_words = [], []

    async def serve():
        with anyio.CancelScope() as scope:
            async with servers(data):
                watched.extend(processes(data))
                try:
                    if ending == "error":
                        raise LookupError
                    if ending != "return":
                        (scope if ending == "anyio cancel" else task).cancel()
                        await anyio.sleep_forever()
                finally:
                    with anyio.CancelScope(shield=True):
                        last_words.append(await ask(data, "SELECT note FROM notes"))

    task = asyncio.create_task(serve())
    with suppress(LookupError, asyncio.CancelledError):
        await task
    assert last_words == ["kept"]
    assert not any(map(is_alive, watched))
    assert (postgres_pid(data), redis_pid(data)) == (None, None)
    assert "database system is shut down" in (data.postgres / "log").read_text().splitlines()[-1]


async def test_killed_servers_come_back_with_every_commit(data):
    async with servers(data):
        for count in (2, 3):
            await ask(data, "INSERT INTO notes VALUES ('more')")
            watched = processes(data)
            os.kill(postgres_pid(data), signal.SIGKILL)
            os.kill(redis_pid(data), signal.SIGKILL)
            await all_end(watched)
            assert await eventually(lambda: ask(data, "SELECT count(*) FROM notes")) == count
            assert await eventually(lambda: ping(data))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can name the processes left")
async def test_a_backend_that_outlives_its_postmaster_is_ended(data):
    async with servers(data):
        connection = await asyncpg.connect(data.database_url)
        backend = psutil.Process(connection.get_server_pid())
        backend.suspend()
        os.kill(postgres_pid(data), signal.SIGKILL)
        connection.terminate()
        await all_end([backend])
        assert await eventually(lambda: ask(data, "SELECT note FROM notes")) == "kept"


@pytest.mark.parametrize("at_once", [False, True])
async def test_the_servers_die_with_their_owner_and_the_next_one_starts(data, at_once):
    with subprocess.Popen(
        [sys.executable, "-c", OWNER, data.path], cwd=ROOT, stdout=subprocess.PIPE
    ) as owner:
        try:
            assert owner.stdout.readline() == b"ready\n"
            watched = processes(data)
        finally:
            owner.kill()
    if not at_once:
        await all_end(watched)
    async with servers(data):
        assert await ask(data, "SELECT note FROM notes") == "kept"
        assert not any(map(is_alive, watched))


async def test_a_copy_that_lost_its_empty_folders_and_names_a_live_server_opens(data, tmp_path):
    copy = DataDir(tmp_path / "a copy")
    async with servers(data):
        for file in data.path.rglob("*"):
            if file.is_file():
                target = copy.path / file.relative_to(data.path)
                target.parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileNotFoundError):  # Postgres is running.
                    shutil.copyfile(file, target)
        assert postgres_pid(copy) == postgres_pid(data)
        async with servers(copy):
            assert await ask(copy, "DELETE FROM notes RETURNING note") == "kept"
        assert await ask(data, "SELECT note FROM notes") == "kept"


async def test_a_database_is_never_opened_with_another_major_version(data):
    (data.cluster / "PG_VERSION").write_text("99\n")
    with pytest.raises(SetupError, match="No usable Postgres 99 was found"):
        async with servers(data, allow_install=False):
            pass
    assert data.postgres_major() == 99


async def test_a_server_that_cannot_start_says_why(data):
    (data.cluster / "postgresql.conf").write_text("no_such_setting = 1\n")
    with pytest.raises(SetupError, match=r"^The private Postgres did not start .*postgresql\.conf"):
        async with servers(data):
            pass
