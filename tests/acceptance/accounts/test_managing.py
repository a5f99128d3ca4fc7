"""Accounts, their keys and their webhook secrets."""

import json

import pytest

from tests.support.service import until
from tests.support.web import refusal, web_server
from transcoder.client import ApiError, Client, InvalidWebhook, verify_webhook


def code_of(call, *arguments, **options):
    with pytest.raises(ApiError) as refused:
        call(*arguments, **options)
    return refused.value.code


def test_a_key_is_replaced_with_no_gap_and_nothing_is_lost(host, customer):
    shop = customer()
    job = shop.client.wait(shop.script())
    link = shop.client.link(job, viewer="vera")
    upload = shop.begin_upload(5).headers["Location"].rpartition("/")[2]

    made = host.cluster.run("keys", "create", "next-year", "--account", shop.name, "--json")
    assert host.admin.revoke_key(shop.name, shop.key).revoked_at is not None

    assert refusal(shop.http.get("/api/jobs")) == (401, "unauthorized")
    with Client(host.service.url, json.loads(made.stdout)["key"]) as client:
        assert [(each.id, each.account) for each in client.jobs().items] == [(job.id, shop.name)]
        assert [str(each.id) for each in client.uploads()] == [upload]
        assert [each.id for each in client.links(job)] == [link.id]
        assert client.revoke_viewer("vera") == 1


def test_names_are_unique_and_are_checked(host, customer):
    ann, bob, admin = customer(), customer(), host.admin

    assert code_of(admin.create_account, ann.name) == "account_exists"
    assert code_of(admin.change_account, bob.name, name=ann.name) == "account_exists"
    assert code_of(admin.create_key, bob.name, ann.key.name) == "key_exists"
    assert code_of(admin.revoke_key, bob.name, ann.key) == "key_not_found"
    assert admin.create_key(ann.name).name == f"{ann.name}-2"
    for name in ("", " a", "a/b", "..", "a\n", "a" * 201):
        assert code_of(admin.create_account, name) == "invalid_request", name
    assert admin.account(admin.create_account("Müller & Söhne?").name).weight == 1


def test_a_change_leaves_the_other_settings_and_a_new_name_shows_on_old_jobs(host, customer):
    shop = customer(weight=2, max_waiting_jobs=5, max_event_streams=3)
    job = shop.script()
    flags = ("--name", f"{shop.name}-ltd", "--max-stored-bytes", "1.5GB")

    ran = host.cluster.run("accounts", "set", shop.name, *flags, "--max-waiting-jobs", "none")
    host.admin.change_account(shop.account, max_running_tasks=4)

    assert ran.returncode == 0, ran.stderr
    now = shop.client.caller().account
    assert (now.weight, now.max_waiting_jobs, now.max_event_streams) == (2, None, 3)
    assert (now.max_stored_bytes, now.max_running_tasks) == (1_500_000_000, 4)
    assert shop.client.job(job).account == f"{shop.name}-ltd"


def test_merging_joins_jobs_uploads_keys_and_usage(host, customer):
    old, new = customer(), customer()
    same = {"headers": {"Idempotency-Key": "once"}}
    jobs = [each.client.wait(each.echo(b"123", **same).json()["data"]["id"]) for each in (old, new)]
    old.begin_upload(100)

    ran = host.cluster.run("accounts", "merge", old.name, "--into", new.name)

    assert ran.returncode == 0, ran.stderr
    for each in (old, new):
        listed = {(job.id, job.account) for job in each.client.jobs().items}
        assert listed == {(job.id, new.name) for job in jobs}
        assert [upload.length for upload in each.client.uploads()] == [100]
        assert (each.usage().jobs, each.usage().stored_bytes) == (2, 112)
    assert old.echo(b"123", **same).json()["data"]["id"] == str(jobs[1].id)
    assert code_of(host.admin.account, old.name) == "account_not_found"
    assert old.name not in [item.account for item in host.admin.usage()]


def test_removing_an_account_deletes_jobs_only_if_asked_and_keeps_its_usage(host, customer):
    shop = customer()
    job = shop.client.wait(shop.echo(b"123").json()["data"]["id"])
    shop.begin_upload(100)

    assert code_of(host.admin.remove_account, shop.name) == "account_not_empty"
    assert shop.client.job(job).status == "COMPLETED"
    host.admin.remove_account(shop.name, delete_jobs=True)

    assert refusal(shop.http.get("/api/jobs")) == (401, "unauthorized")
    assert code_of(host.admin.job, job) == "job_not_found"
    (usage,) = host.admin.usage(account=shop.name)
    assert (usage.jobs, usage.stored_bytes) == (1, 0)
    assert host.admin.create_account(shop.name).id != shop.account.id


def test_each_account_has_a_secret_and_both_sign_during_a_rotation(host, customer):
    other, shop, admin = customer(), customer(), host.admin
    secrets = {"other": admin.webhook_secret(other.name), "old": admin.webhook_secret(shop.name)}

    def signers():
        with web_server() as receiver:
            shop.script(webhook_url=receiver.url)
            request = until(lambda: receiver.received)[0]
        found = set()
        for name, each in secrets.items():
            try:
                verify_webhook(each.secret, request.body, request.headers)
            except InvalidWebhook:
                continue
            found.add(name)
        return found

    assert signers() == {"old"}
    secrets["new"] = admin.rotate_webhook_secret(shop.name)
    assert secrets["new"].overlap_ends_at is not None
    assert signers() == {"old", "new"}
    secrets["newest"] = admin.rotate_webhook_secret(shop.name, overlap_seconds=0)
    assert signers() == {"newest"}
    printed = host.cluster.run("keys", "webhook-secret", shop.key.name).stdout
    assert printed.strip() == secrets["newest"].secret
