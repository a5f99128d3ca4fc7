"""A Redis either does all that we ask of it, or is refused with the cause."""

import re
from uuid import uuid4

import anyio
import pytest
import redis
from anyio.to_thread import run_sync

from tests.faults.pool import submit_script
from tests.support.hosted import start_redis
from tests.support.relay import Relay
from tests.support.service import ROOT, Cluster, free_port, until
from transcoder.broker.broker import connect
from transcoder.broker.suitability import COMMANDS
from transcoder.domain.events import Events

NEEDED = ["~transcode:*", "&transcode:*", "+select", *(f"+{name.lower()}" for name in COMMANDS)]


@pytest.fixture
def admin(host):
    with redis.Redis(port=host.redis_port, decode_responses=True) as client:
        client.flushall()
        yield client


def user_url(host, admin, rules, number=0):
    name = uuid4().hex
    admin.execute_command("ACL", "SETUSER", name, "on", ">hunter2", "resetchannels", *rules)
    return host.redis_url(number).replace("//", f"//{name}:hunter2@")


def cause(doctor, url):
    check = doctor("redis", redis_url=url)
    assert check.state == "broken"
    assert "hunter2" not in check.detail
    return check.detail


def test_a_cluster_is_refused_at_start_and_by_doctor(cluster, doctor):
    port = start_redis(cluster, "--cluster-enabled", "yes", "--cluster-port", free_port())
    url = f"redis://127.0.0.1:{port}"
    assert "it is a cluster" in cause(doctor, f"{url}/1")
    assert "it is a cluster" in cause(doctor, url)
    with redis.Redis(port=port) as node:  # One node that has every slot redirects nothing.
        node.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        until(lambda: b"cluster_state:ok" in node.execute_command("CLUSTER", "INFO"))
    assert "it is a cluster" in cause(doctor, url)

    start = cluster.run("worker", database_url="postgresql:///unused?host=/nowhere")

    assert (start.returncode, "it is a cluster" in start.stderr) == (1, True)


def test_a_replica_is_refused(host, cluster, doctor):
    port = start_redis(cluster, "--replicaof", "127.0.0.1", host.redis_port)

    assert "read-only replica" in cause(doctor, f"redis://127.0.0.1:{port}")


async def test_connections_follow_a_failover_to_the_new_primary(cluster):
    old, new = [await run_sync(start_redis, cluster) for _ in range(2)]
    with Relay(old) as address, redis.Redis(port=old) as demoted:
        async with connect(f"redis://127.0.0.1:{address.port}") as broker:
            await broker.ping()
            demoted.replicaof("127.0.0.1", new)
            address.target = new

            await broker.installations.list_for("ours", 600)

            assert await broker.installations.listed() == {"ours"}
        demoted.replicaof("NO", "ONE")  # Or the primary would wait for it before it stops.


def test_tls_checks_the_certificate(host, cluster, doctor):
    port, pem = free_port(), host.certificate
    files = ("--tls-cert-file", pem, "--tls-key-file", pem)
    start_redis(cluster, "--tls-port", port, "--tls-auth-clients", "no", *files)
    url = f"rediss://localhost:{port}"

    assert "certificate verify failed" in cause(doctor, url)
    assert doctor("redis", redis_url=f"{url}?ssl_ca_certs={pem}").state == "ok"


def test_the_manuals_user_has_all_that_is_needed(host, admin, doctor):
    rules = re.search(">PASSWORD (.*)", (ROOT / "docs/servers.md").read_text())[1].split()

    assert doctor("redis", redis_url=user_url(host, admin, rules, 1)).state == "ok"


def test_a_server_without_scripts_is_refused(cluster, doctor):
    port = start_redis(cluster, "--rename-command", "EVALSHA", "")

    assert "refuses EVALSHA (unknown command" in cause(doctor, f"redis://127.0.0.1:{port}")


def test_an_unknown_parameter_is_refused(host, doctor):
    assert "unknown parameter" in cause(doctor, f"{host.redis_url()}?tls=true")


@pytest.mark.parametrize("rule", NEEDED)
def test_a_user_who_lacks_one_rule_is_told_which(host, admin, doctor, rule):
    url = user_url(host, admin, [each for each in NEEDED if each != rule], 1)

    assert cause(doctor, url).endswith(f"add the ACL rules {rule}.")


def test_a_user_with_only_some_of_our_keys_is_refused(host, admin, doctor):
    url = user_url(host, admin, ["+@all", "allchannels", "~transcode:queue"])

    assert "~transcode:*" in cause(doctor, url)


def test_the_check_tries_every_command_that_the_code_names():
    code = "".join(path.read_text() for path in (ROOT / "src/transcoder/broker").glob("*.py"))
    named = re.findall(r"(?:pipeline|_client|_blocking)\.(\w+)\(|redis\.call\('(\w+)'", code)
    used = {"".join(groups).upper() for groups in named} & set(map(str.upper, dir(redis.Redis)))

    assert used - {"EXECUTE_COMMAND", "PIPELINE", "PUBSUB", "DELETE", "INCR"} <= set(COMMANDS)


def test_a_user_whom_doctor_passes_runs_a_job_and_keeps_others_out(
    host, admin, cluster, doctor, tmp_path
):
    url = user_url(host, admin, NEEDED, 1)
    assert doctor("redis", redis_url=url).state == "ok"
    admin.acl_log_reset()
    service = cluster.serve(redis_url=url)
    service.complete(submit_script(service, parts=3))
    assert len(service.workers()) == 1
    assert service.http.get("/metrics").status_code == 200
    assert not [each for each in admin.acl_log() if not each["object"].startswith("client")]
    assert doctor("redis", database_url=service.data.database_url).state == "ok"

    with Cluster(tmp_path / "other", database_url=host.url(host.new_database())) as other:
        start = other.run("serve", "--port", 0)

    assert start.returncode == 1
    assert "Another installation" in start.stderr
    assert "Another installation" in doctor("redis", database_url=host.url("template1")).detail
    assert doctor("redis", redis_url=host.redis_url(2)).state == "ok"
    service.stop()
    until(lambda: doctor("redis", redis_url=url).state == "ok", "the database to be free")


@pytest.mark.parametrize(("ours", "theirs"), [(0, 1), (1, 0), (1, 2)])
async def test_installations_with_different_numbers_do_not_hear_each_other(host, ours, theirs):
    heard, our_job = [], uuid4()
    async with (
        connect(host.redis_url(ours)) as broker,
        connect(host.redis_url(theirs)) as other,
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(broker.follow_changes, heard.append)
        while len(heard) < 2:  # Redis keeps the order, so theirs would come between two of ours.
            await other.announce(Events(changed={uuid4()}, cancels_attempts=True))
            await broker.announce(Events(changed={our_job}, cancels_attempts=True))
            await anyio.sleep(0.01)
        tasks.cancel_scope.cancel()

    assert set(heard) == {our_job}
