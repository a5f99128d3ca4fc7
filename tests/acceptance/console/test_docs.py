"""`/docs`: what Swagger UI fills in works as it stands."""

import json

import pytest
from playwright.sync_api import expect

from tests.acceptance.console.browser_user import PHONE
from tests.support.reference import SCHEMA
from tests.support.service import Cluster

OPERATIONS = [
    (method, path, operation)
    for path, methods in json.loads(SCHEMA.read_text())["paths"].items()
    for method, operation in methods.items()
]


@pytest.fixture(scope="module")
def server(tmp_path_factory, migrated):
    with Cluster(tmp_path_factory.mktemp("docs"), template=migrated) as cluster:
        yield cluster.serve(1)


def try_out(page, name):
    operation = page.locator(f".opblock[id$='-{name}']")
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    return operation


def execute(operation):
    def is_call(reply):
        return reply.request.method == "POST"

    with operation.page.expect_response(is_call) as reply:
        operation.get_by_role("button", name="Execute").click()
    assert reply.value.status == 201, reply.value.text()
    return reply.value.json()["data"]


def test_a_job_an_addition_and_a_link_are_made_at_the_first_try(server, visit, small_clip):
    user = visit(server.url)
    page = user.open("/docs")

    form = try_out(page, "createJob")
    form.locator("input[type=file]").set_input_files(small_clip)
    job = execute(form)

    assert (job["filename"], job["payload"]) == (small_clip.name, {})
    assert not any(job[name] for name in ("externalId", "webhookUrl", "metadata", "ttlSeconds"))
    expect(form.locator("tr[data-code='401']")).to_contain_text("unauthorized")
    assert user.accessibility_faults() == []
    page.set_viewport_size(PHONE)
    assert not user.overflows()

    server.complete(job)
    made = {}
    for name in ("addOutputs", "createLink"):
        form = try_out(page, name)
        form.get_by_label("id", exact=True).fill(job["id"])
        made[name] = execute(form)
    assert server.complete(made["addOutputs"])["parentId"] == job["id"]
    assert made["createLink"]["viewer"] == "user-42"


def test_each_json_body_has_an_example_that_the_service_understands(server, small_clip):
    names = {"id": server.complete(server.submit(small_clip))["id"], "name": "acme"}
    for method, path, operation in OPERATIONS:
        body = operation.get("requestBody", {}).get("content", {}).get("application/json")
        if body is None:
            continue
        assert body["examples"], f"give {operation['operationId']} one in api/openapi/examples.py"
        for example in body["examples"].values():
            if "example.com" in json.dumps(example):
                continue  # The worker would call it.
            reply = server.http.request(method, path.format(**names), json=example["value"])
            assert reply.status_code not in (400, 500), (path, reply.text)


def test_each_error_status_has_its_own_example():
    for method, path, operation in OPERATIONS:
        for status, response in operation["responses"].items():
            if status >= "400" and method != "head" and path != "/healthz":
                example = response["content"]["application/json"]["example"]
                assert example, f"give {status} one in api/openapi/examples.py"
                assert example["status"] == int(status)
