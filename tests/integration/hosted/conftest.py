import asyncio
import itertools
import shutil

import asyncpg
import pytest

from tests.support import hosted
from tests.support.service import Cluster
from transcoder.cli.diagnostics.checks import run_check
from transcoder.cli.runtime import Runtime
from transcoder.embedded.datadir import DATABASE_USER, DataDir

_ACCESS = f"""host all {DATABASE_USER} 127.0.0.1/32 trust
hostssl all certified 127.0.0.1/32 cert
host all all 127.0.0.1/32 scram-sha-256
"""


class Host:
    """A Postgres whose user `ann` is no superuser, behind PgBouncer in both modes, and a Redis."""

    def __init__(self, cluster, folder, template):
        self._cluster, self._folder, self._template = cluster, folder, template
        self._numbers = itertools.count()
        self.certificate = hosted.make_certificate(folder, "localhost")
        self.client_certificate = hosted.make_certificate(folder, "certified")
        self.port = self._start_postgres("primary")
        self.sql("CREATE USER ann PASSWORD 'secret'; CREATE USER certified")
        self.poolers = {
            mode: self.start_pgbouncer(pool_mode=mode) for mode in ("session", "transaction")
        }
        self.redis_port = hosted.start_redis(cluster)

    def start_pgbouncer(self, **settings):
        server = f"host=127.0.0.1 port={self.port}"
        # Round robin, so that no client keeps the same session by luck.
        settings["server_round_robin"] = 1
        return hosted.start_pgbouncer(
            self._cluster, self._folder, server, {"ann": "secret"}, **settings
        )

    def start_replica(self):
        """Its only user is the superuser."""
        return self._start_postgres("replica", "standby.signal")

    def new_database(self, owner="ann"):
        name = f"videos_{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name} OWNER {owner}")
        return name

    def url(self, database, port=None):
        return f"postgresql://ann:secret@localhost:{port or self.port}/{database}"

    def redis_url(self, number=0):
        return f"redis://127.0.0.1:{self.redis_port}/{number}"

    def sql(self, script, database="postgres"):
        """As the superuser."""

        async def run():
            connection = await asyncpg.connect(
                host="127.0.0.1", port=self.port, user=DATABASE_USER, database=database, ssl=False
            )
            try:
                await connection.execute(script)
            finally:
                await connection.close()

        asyncio.run(run())

    def _start_postgres(self, name, *signal_files):
        data = self._folder / name / "data"
        shutil.copytree(self._template, data)
        (data / "pg_hba.conf").write_text(_ACCESS)
        for file in signal_files:
            (data / file).touch()
        for pem in (self.certificate, self.client_certificate):
            shutil.copy(pem, data)
        tls = dict.fromkeys(("ssl_cert_file", "ssl_key_file"), self.certificate.name)
        tls |= {"ssl": "on", "ssl_ca_file": self.client_certificate.name}
        self._folder.chmod(0o755)
        return hosted.start_postgres(
            self._cluster, data.parent, fsync="off", max_connections=200, **tls
        )


@pytest.fixture(scope="session")
def host(tmp_path_factory, migrated):
    with (
        hosted.open_folder() as folder,
        Cluster(tmp_path_factory.mktemp("host"), quiet=True) as cluster,
    ):
        yield Host(cluster, folder, DataDir(migrated).cluster)


@pytest.fixture(scope="session")
def database(host):
    """The name of a migrated database of `ann`'s, for tests that leave it as it is."""
    name = host.new_database()
    assert Cluster(host.certificate.parent).run("migrate", database_url=host.url(name)).stdout
    return name


@pytest.fixture
def doctor(monkeypatch, tmp_path):
    """Runs one check in this process, which is far quicker than the command."""

    def run(name, **settings):
        for setting, value in settings.items():
            monkeypatch.setenv(f"TRANSCODER_{setting.upper()}", value)
        return asyncio.run(run_check(name, Runtime(tmp_path / "unused")))

    return run
