"""A real nginx, in front of one of the test's own services."""

import os
import shutil
import socket
from contextlib import suppress

from tests.support.service import Process, until

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")


def start_nginx(cluster, server, port, *, main="master_process off;", command=(NGINX,)):
    """`server` is a server block that listens on `port`, and `main` the top-level directives."""
    folder = cluster.folder / f"nginx-{port}"
    folder.mkdir()
    folder.chmod(0o777)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; {main} pid nginx.pid; error_log stderr; "
        " events { worker_connections 2048; }"
        f" http {{ access_log access.log; {paths} {server} }}"
    )
    arguments = ["-e", "stderr", "-p", folder, "-c", "nginx.conf"]
    nginx = Process([*command, *arguments], os.environ, folder / "nginx.log")
    cluster.processes.append(nginx)

    def is_listening():
        assert nginx.popen.poll() is None, nginx.log
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    until(is_listening, "nginx")
    nginx.url, nginx.access_log = f"http://127.0.0.1:{port}", folder / "access.log"
    return nginx
