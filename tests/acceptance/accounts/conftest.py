import itertools
from types import SimpleNamespace

import httpx
import pytest

from tests.support.service import TIMEOUT, Cluster
from transcoder.client import Client


@pytest.fixture(scope="package")
def host(tmp_path_factory, migrated):
    """One service for these tests, each of which makes its own accounts."""
    with Cluster(tmp_path_factory.mktemp("accounts"), template=migrated) as cluster:
        service = cluster.serve(api_key="operator", allow_private_urls=True, retry_delay=0.05)
        with Client(service.url, "operator") as admin:
            yield SimpleNamespace(
                cluster=cluster, service=service, admin=admin, numbers=itertools.count()
            )


@pytest.fixture
def customer(host):
    """Makes an account with one key."""
    made = []

    def make(**settings):
        account = host.admin.create_account(f"customer-{next(host.numbers)}", **settings)
        key = host.admin.create_key(account)
        headers = {"Authorization": f"Bearer {key.key}"}
        http = httpx.Client(base_url=host.service.url, headers=headers, timeout=TIMEOUT)
        client = Client(host.service.url, key.key)
        made.extend((http, client))

        def script(external_id=None, max_retries=None, webhook_url=None, **payload):
            fields = {"external_id": external_id, "max_retries": max_retries}
            return client.submit(
                job_type="scripted", payload=payload, webhook_url=webhook_url, **fields
            )

        def echo(content, name="a.bin", **request):
            files = {"file": (name, content)}
            return http.post("/api/jobs", data={"jobType": "echo"}, files=files, **request)

        def begin_upload(length):
            headers = {"Tus-Resumable": "1.0.0", "Upload-Length": str(length)}
            return http.post("/api/uploads", headers=headers)

        return SimpleNamespace(
            name=account.name,
            account=account,
            key=key,
            http=http,
            client=client,
            script=script,
            echo=echo,
            begin_upload=begin_upload,
            usage=lambda: client.usage()[0],
        )

    yield make
    for each in made:
        each.close()
