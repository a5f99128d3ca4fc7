"""URLs as hosts print them, TLS, and users and servers that cannot hold an installation."""

import asyncio
import ssl
from urllib.parse import parse_qsl

import pytest

from tests.support.hosted import make_certificate
from tests.support.service import free_port
from transcoder.domain.errors import SetupError
from transcoder.embedded.datadir import DATABASE_USER
from transcoder.postgres.database import connect
from transcoder.postgres.engine import fetch_value
from transcoder.postgres.url import read_url

NEON = "sslmode=require&channel_binding=require"
_IS_ENCRYPTED = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"


def ask(url, query):
    async def run():
        async with connect(url) as db, db.autocommit():
            return await fetch_value(query)

    return asyncio.run(run())


@pytest.fixture(autouse=True)
def no_own_certificates(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def trusted(host, monkeypatch):
    """The host's authority is among the system's."""
    monkeypatch.setenv("SSL_CERT_FILE", str(host.certificate))


@pytest.mark.parametrize(
    "query",
    [
        NEON,
        f"{NEON}&connect_timeout=15&options=-c%20statement_timeout%3D0",
        "sslmode=require&supa=base-pooler.x&pgbouncer=true",
        "sslmode=verify-full&sslrootcert={authority}",
        "sslmode=verify-ca&sslrootcert={authority}&channel_binding=prefer",
        "sslrootcert=system&ssl_min_protocol_version=TLSv1.3",
        "ssl=true&gssencmode=disable&client_encoding=latin1&sslsni=1&sslcert=",
        "keepalives=1&keepalives_idle=30&tcp_user_timeout=9000&target_session_attrs=read-write",
    ],
)
def test_a_hosts_url_connects_with_tls(host, database, trusted, query):
    assert ask(f"{host.url(database)}?{query.format(authority=host.certificate)}", _IS_ENCRYPTED)


@pytest.mark.parametrize("roots", ["system", "{authority}"])
def test_a_client_certificate_logs_in(host, database, trusted, roots):
    pem = host.client_certificate
    query = f"sslrootcert={roots.format(authority=host.certificate)}&sslcert={pem}&sslkey={pem}"
    url = f"postgresql://certified@localhost:{host.port}/{database}?sslmode=verify-full&{query}"

    assert ask(url, "SELECT current_user") == "certified"


def test_neons_pooled_url_runs_a_job(host, cluster, small_clip):
    tls = dict.fromkeys(("client_tls_key_file", "client_tls_cert_file"), host.certificate)
    port = host.start_pgbouncer(pool_mode="transaction", client_tls_sslmode="require", **tls)
    url = f"{host.url(host.new_database(), port)}?{NEON}"

    service = cluster.serve(database_url=url, SSL_CERT_FILE=host.certificate)

    service.complete(service.submit(small_clip, jobType="echo"))
    assert "in place of channel_binding=require" in service.log


@pytest.mark.parametrize(
    "query", [NEON, "sslrootcert=system", "sslmode=verify-full&sslrootcert=system"]
)
def test_a_url_that_asks_for_proof_refuses_any_other_server(
    host, database, doctor, monkeypatch, tmp_path, query
):
    def cause(url):
        check = doctor("database", database_url=f"{url}?{query}")
        assert check.state == "broken"
        return check.detail

    monkeypatch.setenv("SSL_CERT_FILE", str(make_certificate(tmp_path, "localhost")))
    assert "certificate is not trusted" in cause(host.url(database))
    monkeypatch.setenv("SSL_CERT_FILE", str(host.certificate))
    assert "mismatch" in cause(host.url(database).replace("localhost", "127.0.0.1"))
    assert "rejected SSL" in cause(host.url(database, host.poolers["session"]))


def test_libpqs_variables_and_service_file_are_not_weakened(
    host, database, doctor, monkeypatch, tmp_path
):
    (tmp_path / ".pg_service.conf").write_text("[videos]\nchannel_binding=require\n")
    from_file = doctor("database", database_url=f"{host.url(database)}?service=videos")
    monkeypatch.setenv("PGCHANNELBINDING", "require")
    from_variable = doctor("database", database_url=host.url(database))

    assert "certificate is not trusted" in from_file.detail
    assert "certificate is not trusted" in from_variable.detail


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("sslmode=require&sslrootcert=system", "sslmode=verify-full"),
        ("sslmode=disable&channel_binding=require", "channel_binding"),
        ("sslmode=verify-full", "sslrootcert=system"),
        ("sslmode=verify-ca&sslrootcert=/nowhere/ca.pem", "/nowhere/ca.pem"),
        ("sslmode=requir", "sslmode"),
        ("channel_binding=required", "channel_binding"),
        ("gssencmode=require", "gssencmode"),
        ("require_auth=scram-sha-256", "require_auth"),
        ("sslcrldir=/etc/crl", "sslcrldir"),
        ("target_session_attrs=standby", "target_session_attrs"),
        ("connect_timeout=soon", "connect_timeout"),
        ("ssl_mode=require", "ssl_mode"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(host, database, doctor, query, named):
    check = doctor("database", database_url=f"{host.url(database)}?{query}")

    assert check.state == "broken"
    assert named in check.detail.replace(query, "", "Cannot use" in check.detail)
    assert "secret" not in check.detail


@pytest.mark.parametrize(
    ("url", "wanted"),
    [
        ("postgres://a.b:p%2Fq#r?s@t+u@h:6543/d", {"user": "a.b", "password": "p/q#r?s@t+u"}),
        ("postgresql://u:p@/d?host=/cloudsql/a:b:c", {"host": "/cloudsql/a:b:c", "dbname": "d"}),
        ("postgresql://%2Frun%2Fpg:5433/d", {"host": "/run/pg", "port": "5433"}),
        ("postgresql://h/d?port=6432&user=a@b", {"host": "h", "port": "6432", "user": "a@b"}),
        ("postgresql://u:p@h?user=a@b", {"host": "h", "password": "p", "user": "a@b"}),
        ("postgresql://[::1]:5433/d", {"host": "[::1]", "port": "5433"}),
        ("postgresql:///d?hostaddr=::1", {"host": "[::1]"}),
        ("postgresql://h/d?application_name=ours&", {"application_name": "ours"}),
    ],
)
def test_a_url_is_read_as_libpq_reads_it(url, wanted):
    (dsn,) = read_url(url).dsns

    assert wanted.items() <= dict(parse_qsl(dsn.partition("?")[2])).items()


@pytest.mark.parametrize("url", ["host=h password=hunter2", "postgresql://h:70000/d", "h:5432"])
def test_what_is_no_url_is_refused_without_being_shown(url):
    with pytest.raises(SetupError, match=r"is not a Postgres URL") as refusal:
        read_url(url)

    assert url not in str(refusal.value)


@pytest.mark.parametrize("query", ["sslmode:verify-full", "sslmode%3Drequire", "port=5432&ssl"])
def test_a_parameter_with_no_value_is_not_dropped(query):
    with pytest.raises(SetupError, match="name=value"):
        read_url(f"postgresql://h/d?{query}")


def test_libpqs_oldest_tls_version_holds_with_the_systems_authorities(monkeypatch):
    monkeypatch.setenv("PGSSLMINPROTOCOLVERSION", "TLSv1.3")

    tls = read_url("postgresql://h/d?sslrootcert=system").tls

    assert tls.minimum_version == ssl.TLSVersion.TLSv1_3


def test_a_replica_is_refused_and_passed_over_for_the_primary(host, cluster, doctor):
    replica = f"127.0.0.1:{host.start_replica()}"
    url = f"postgresql://{DATABASE_USER}@{replica}/postgres"

    check, start = doctor("database", database_url=url), cluster.run("serve", "--port", 0)

    assert (check.state, start.returncode) == ("broken", 1)
    assert "read-only replica" in check.detail
    assert check.detail in start.stderr
    hosts = f"127.0.0.1:{free_port()},{replica},127.0.0.1:{host.port}"
    assert not ask(url.replace(replica, hosts), "SELECT pg_is_in_recovery()")


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("REVOKE CREATE ON SCHEMA public FROM PUBLIC", 'GRANT ALL ON SCHEMA "public" TO "ann"'),
        ("GRANT ALL ON SCHEMA public TO ann; REVOKE TEMP ON DATABASE {0} FROM PUBLIC", "TEMPORARY"),
        ("ALTER DATABASE {0} SET default_transaction_read_only = on", "it is read-only"),
        ("CREATE TABLE jobs (); ALTER TABLE jobs OWNER TO ann", "another program's"),
    ],
)
def test_a_database_that_cannot_be_migrated_says_why(host, doctor, script, cause):
    name = host.new_database(owner=DATABASE_USER)
    host.sql(script.format(name), name)

    check = doctor("database", database_url=host.url(name))

    assert check.state == "broken"
    assert cause in check.detail


def test_a_schema_of_its_own_may_lie_beside_another_programs_tables(host, cluster, doctor):
    name = host.new_database(owner=DATABASE_USER)
    host.sql("CREATE TABLE jobs (); CREATE SCHEMA AUTHORIZATION ann", name)

    assert doctor("database", database_url=host.url(name)).state == "note"
    assert "Applied" in cluster.run("migrate").stdout


def test_a_user_who_may_only_read_is_refused(host, doctor):
    host.sql("GRANT SELECT ON jobs TO ann")
    url = host.url("postgres")

    assert "may not change its tables" in doctor("database", database_url=url).detail
    assert doctor("files", database_url=url).state == "note"


def test_a_user_who_may_not_create_extensions_searches_without_the_index(
    host, cluster, doctor, small_clip
):
    name = host.new_database(owner=DATABASE_USER)
    host.sql("GRANT ALL ON SCHEMA public TO ann", name)
    service = cluster.serve(database_url=host.url(name))
    job = service.complete(service.submit(small_clip, jobType="echo"))

    assert service.call("GET", "/api/jobs?search=small")["items"][0]["id"] == job["id"]
    advice = doctor("database", database_url=host.url(name))
    assert advice.state == "note"
    host.sql(advice.detail.partition("who may: ")[2], name)
    assert doctor("database").state == "ok"
