"""The nginx set-up that docs/delivery.md prints, in front of a test's service."""

import re

from tests.support.nginx import start_nginx
from tests.support.service import ROOT, free_port


def start_delivery(cluster, service, *, from_directory=False, **options):
    """Its `fetches` is a log of the segments that it served: each one's cache status and key."""
    page, port = (ROOT / "docs" / "delivery.md").read_text(), free_port()
    server = re.search(r"```nginx\n(.*?)```", page, re.S)[1]
    if from_directory:
        alias = re.search(r"```text\n(.*?)```", page, re.S)[1]
        server = re.sub(r"proxy_pass \S+signed[^}]*", alias, server)
    for printed, ours in {
        "listen 8080": f"listen 127.0.0.1:{port}",
        "127.0.0.1:8000": f"127.0.0.1:{service.port}",
        "/var/cache/nginx/segments": "segments",
        "/var/lib/transcoder/storage": str(service.data.storage),
        "internal;\n        access_log off;": "internal; access_log fetches.log fetches;",
    }.items():
        server = server.replace(printed, ours)
    log_format = "log_format fetches '$upstream_cache_status $uri';"
    nginx = start_nginx(cluster, log_format + server, port, **options)
    nginx.fetches = nginx.access_log.with_name("fetches.log")
    return nginx
