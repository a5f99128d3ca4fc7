"""With no key, the service answers its own user's programs and no proxy."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.nginx import NGINX, start_nginx
from tests.support.service import Cluster, Process, free_port
from tests.support.web import refusal

pytestmark = pytest.mark.skipif(
    not (NGINX and shutil.which("curl") and shutil.which("setpriv") and os.geteuid() == 0),
    reason="needs nginx, curl and setpriv, and root to run them as other users",
)

SECRET = "/api/webhooks/secret"

# A proxy of no known name. Its first argument is the address to listen on, and it accepts nothing
# there: the test reaches it on loopback.
_RELAY = """
import socket, sys, threading
from tests.support.relay import Relay
listener = socket.create_server((sys.argv[1], 0))
Relay(int(sys.argv[2]), at=int(sys.argv[3]))
print("relaying", flush=True)
threading.Event().wait()
"""

# The service as on macOS, where there is no sock_diag.
_WITHOUT_NETLINK = """
import runpy, socket, sys
socket.AF_NETLINK = socket.AF_UNSPEC
sys.argv = sys.argv[3:]
runpy.run_module("transcoder", run_name="__main__")
"""


def as_user(name):
    """A command's prefix. It keeps root's access to files, since Python may be in root's home."""
    if name == "root":
        return []
    user = pwd.getpwnam(name)
    ids = [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
    return ["setpriv", *ids, "--inh-caps=+dac_override", "--ambient-caps=+dac_override"]


@pytest.fixture(scope="module", params=["root", "nobody", "root, without sock_diag"])
def keyless(request, tmp_path_factory, service):
    """Another `serve` on the shared service's database and storage."""
    user, _, is_portable = request.param.partition(",")
    wrapper = [sys.executable, "-c", _WITHOUT_NETLINK] if is_portable else as_user(user)
    with Cluster(tmp_path_factory.mktemp("keyless"), **shared_with(service)) as cluster:
        keyless = cluster.serve(0, wrapper=wrapper)
        keyless.user = user
        yield keyless


def shared_with(service):
    return {
        "database_url": service.data.database_url,
        "redis_url": service.data.redis_url,
        "storage_url": service.data.storage,
    }


def bare_proxy(cluster, upstream, directives="", **options):
    port = free_port()
    location = f"location / {{ proxy_pass {upstream}; {directives} }}"
    server = f"server {{ listen 127.0.0.1:{port}; {location} }}"
    return start_nginx(cluster, server, port, **options)


def curl(user, *arguments):
    command = [*as_user(user), "curl", "-sg", "-o", os.devnull, "-w", "%{http_code}", *arguments]
    return int(subprocess.run(command, capture_output=True, check=True).stdout)


@pytest.mark.parametrize("version", ["1.0", "1.1"])
@pytest.mark.parametrize(
    ("user", "main"),
    [
        ("root", "user daemon;"),
        ("root", "user root;"),
        ("root", "master_process off;"),
        ("nobody", ""),
    ],
    ids=["as installed", "workers as root", "one process", "started by an ordinary user"],
)
def test_nginx_with_only_proxy_pass_is_told_to_make_a_key(keyless, tmp_path, user, main, version):
    job = keyless.submit(jobType="scripted")
    with Cluster(tmp_path) as cluster:
        options = {"main": main, "command": [*as_user(user), NGINX]}
        nginx = bare_proxy(cluster, keyless.url, f"proxy_http_version {version};", **options)

        replies = [httpx.get(nginx.url + SECRET), httpx.delete(f"{nginx.url}/api/jobs/{job['id']}")]

        for reply in replies:
            assert refusal(reply) == (403, "local_only")
            assert "transcoder keys create" in reply.json()["data"]
        assert httpx.get(f"{nginx.url}/healthz").status_code == 200
        assert curl(keyless.user, f"{keyless.url}/api/jobs/{job['id']}") == 200


def test_only_its_own_user_and_root_are_the_operator(keyless):
    statuses = {user: curl(user, keyless.url + SECRET) for user in ("root", "nobody", "daemon")}

    assert statuses == {"root": 200, "nobody": 403, "daemon": 403} | {keyless.user: 200}


@pytest.mark.parametrize(("host", "status"), [("0.0.0.0", 403), ("127.0.0.1", 200)])
def test_a_program_that_other_machines_can_reach_is_refused(keyless, tmp_path, host, status):
    port = free_port()
    command = [*as_user(keyless.user), sys.executable, "-c", _RELAY, host, str(keyless.port)]
    with Cluster(tmp_path) as cluster:
        relay = Process([*command, str(port)], cluster.environment(), tmp_path / "relay.log")
        cluster.processes.append(relay)
        relay.wait_for_log("relaying")

        assert httpx.get(f"http://127.0.0.1:{port}{SECRET}").status_code == status


def test_an_ipv6_socket_may_call_the_ipv4_address(keyless):
    assert curl(keyless.user, f"http://[::ffff:127.0.0.1]:{keyless.port}{SECRET}") == 200


def test_a_later_connection_from_the_same_port_is_checked_again(keyless):
    port = free_port()

    def status(user):
        # The service closes first, so that the port is free at once.
        options = ["--local-port", str(port), "-H", "Connection: close", "--ignore-content-length"]
        return curl(user, keyless.url + SECRET, *options)

    assert [status(keyless.user), status("daemon")] == [200, 403]


def test_connections_that_are_concurrent_each_get_their_own_answer(keyless, tmp_path):
    with Cluster(tmp_path) as cluster, ThreadPoolExecutor(16) as pool:
        nginx = bare_proxy(cluster, keyless.url, command=[*as_user(keyless.user), NGINX])
        urls = [keyless.url + SECRET, nginx.url + SECRET] * 16

        assert list(pool.map(lambda url: curl(keyless.user, url), urls)) == [200, 403] * 16


def test_a_connection_that_was_closed_before_the_check_is_refused(keyless):
    job = keyless.submit(jobType="scripted")
    keyless.send(signal.SIGSTOP)
    try:
        with socket.create_connection(("127.0.0.1", keyless.port)) as caller:
            caller.sendall(f"DELETE /api/jobs/{job['id']} HTTP/1.0\r\n\r\n".encode())
    finally:
        keyless.send(signal.SIGCONT)

    keyless.wait_for_log(f"DELETE '/api/jobs/{job['id']}' 403")


def test_over_ipv6_a_renamed_nginx_is_refused_and_the_user_of_sudo_is_not(service, tmp_path):
    with Cluster(tmp_path, **shared_with(service)) as cluster:
        keyless = cluster.serve(0, host="::1", SUDO_UID=pwd.getpwnam("nobody").pw_uid)
        url = f"http://[::1]:{keyless.port}"
        renamed = shutil.copy(NGINX, tmp_path / "frontend")
        nginx = bare_proxy(cluster, url, main="user root;", command=[renamed])

        assert refusal(httpx.get(nginx.url + SECRET)) == (403, "local_only")
        assert [curl(user, url + SECRET) for user in ("root", "nobody", "daemon")] == [
            200,
            200,
            403,
        ]


def test_a_peer_outside_the_services_container_is_refused(service, tmp_path):
    """As in a pod, they share a network, but the service sees no other process."""
    with Cluster(tmp_path, **shared_with(service)) as cluster:
        keyless = cluster.serve(0, wrapper=["unshare", "--pid", "--mount-proc", "--kill-child"])

        reply = keyless.http.get(SECRET)
        keyless.kill()

    assert refusal(reply) == (403, "local_only")
    assert "could not be identified" in reply.json()["data"]


def test_the_banner_says_when_there_is_no_key_and_a_key_lets_the_proxy_in(cluster):
    service = cluster.serve(0)
    nginx = bare_proxy(cluster, service.url)
    assert "It has no key" in service.log

    key = cluster.run("keys", "create").stdout.strip()

    reply = httpx.get(f"{nginx.url}/api/jobs", headers={"Authorization": f"Bearer {key}"})
    assert reply.status_code == 200
    service.stop()
    assert "no key" not in cluster.serve(0).log
