"""An older database beside newer files."""

import json
import shutil
import subprocess
from uuid import uuid4

import httpx
import pytest

from tests.faults.pool import SHORT_LEASE, submit_script
from tests.support import internals, tus
from tests.support.service import until
from tests.support.web import refusal, web_server

_WORK_FOR_THE_SWEEPER = """SELECT FROM attempts WHERE outcome IS NULL OR sweep_at IS NOT NULL
    UNION ALL SELECT FROM sources WHERE expires_at IS NOT NULL
    UNION ALL SELECT FROM jobs WHERE deleted_at IS NOT NULL"""


def orphans(cluster, *flags):
    done = cluster.run("orphans", "--json", *flags)
    assert done.returncode == 0, done.stderr
    return {file["key"] for file in json.loads(done.stdout)["files"]}


def settle(cluster):
    until(lambda: not internals.sql(cluster, _WORK_FOR_THE_SWEEPER), "the sweeper to finish")


def restored(cluster, api, dump):
    api.stop()
    with internals.database_alone(cluster):
        internals.restore(cluster, dump)
    return cluster.serve(lease_seconds=SHORT_LEASE, stray_sweep_seconds=0.2)


def test_newer_jobs_keep_their_files_until_an_operator_removes_them(cluster, small_clip):
    api = cluster.serve()
    old = api.complete(api.submit(small_clip, jobType="echo"))
    known, dump = cluster.stored(), internals.dump(cluster)
    for _ in range(3):
        api.complete(api.submit(small_clip, jobType="echo"))
    everything = cluster.stored()

    api = restored(cluster, api, dump)

    api.wait_for_log("6 files that the database does not know")
    checks = json.loads(cluster.run("doctor", "--json").stdout)["checks"]
    (found,) = [check for check in checks if check["name"] == "files"]
    assert (found["state"], "Unknown files: 6" in found["detail"]) == ("note", True)
    listing = cluster.run("orphans", remove="true").stdout  # No variable turns removal on.
    assert {line.split()[-1] for line in listing.splitlines()[1:]} == everything - known
    assert cluster.stored() == everything

    assert orphans(cluster, "--remove") == everything - known
    assert cluster.stored() == known
    assert api.download(old, cluster.folder / "copy").read_bytes() == small_clip.read_bytes()


def test_rows_of_work_that_finished_after_the_dump_remove_nothing(cluster, gate):
    cluster.settings |= {"allow_private_urls": True}
    api = cluster.serve(3, lease_seconds=SHORT_LEASE)

    def answer(request):
        until(gate.exists)
        request.reply(body=b"fetched")

    with web_server(answer) as web:
        retried = submit_script(api, wait_for=gate)
        api.call("POST", f"/api/jobs/{retried['id']}/cancel")
        settle(cluster)
        running = submit_script(api, wait_for=gate)
        fetching = api.submit(jobType="echo", payload={"input": {"url": web.url}})
        until(lambda: web.received and api.attempts(running), "both to start")
        unused, half = tus.create(api, 4), tus.create(api, 4)
        tus.patch(api, unused, 0, b"1234")
        tus.patch(api, half, 0, b"12")
        minted = httpx.URL(api.call("POST", "/api/upload-urls", 201, json={})["url"]).path
        with tus.begun_form(api, b"form") as finish_form:
            until(lambda: any(key.endswith(".part") for key in api.stored("sources/")))
            dump = internals.dump(cluster)
            assert finish_form() == 201
        gate.touch()
        tus.patch(api, half, 2, b"34")
        tus.patch(api, late := tus.create(api, 4, minted), 0, b"late")
        api.call("POST", f"/api/jobs/{retried['id']}/retry")
        for upload in (unused, half, late):
            api.submit(jobType="echo", payload=tus.as_input(upload))
        for job in api.call("GET", "/api/jobs")["items"]:
            api.complete(job)
        settle(cluster)
        everything = cluster.stored()

        api = restored(cluster, api, dump)
        tus.create(api, 4, minted)  # The same id again.
        internals.sql(cluster, "UPDATE sources SET expires_at = now() WHERE expires_at > now()")
        api.call("DELETE", f"/api/jobs/{retried['id']}")
        for job in (running, fetching):
            api.complete(job)
        settle(cluster)

    assert orphans(cluster) == everything
    assert cluster.stored() == everything | internals.needed_keys(cluster)
    for job in (running, fetching):
        api.call("DELETE", f"/api/jobs/{job['id']}")
    settle(cluster)
    assert orphans(cluster) == cluster.stored() <= everything
    assert len(everything - cluster.stored()) == 1  # The lost attempt's, which its job's rows name.


def test_an_older_copy_of_the_databases_own_files_is_noticed_too(cluster, tmp_path):
    api = cluster.serve()
    tus.patch(api, upload := tus.create(api, 4), 0, b"1234")
    api.stop()
    subprocess.run(["cp", "-Rp", cluster.data.postgres, tmp_path / "snapshot"], check=True)
    api = cluster.serve()
    api.complete(api.submit(jobType="echo", payload=tus.as_input(upload)))
    api.stop()
    everything = cluster.stored()
    shutil.rmtree(cluster.data.postgres)
    (tmp_path / "snapshot").rename(cluster.data.postgres)

    cluster.serve(0)
    internals.sql(cluster, "UPDATE sources SET expires_at = now()")
    settle(cluster)

    assert orphans(cluster) == cluster.stored() == everything


def test_a_source_that_the_restored_database_names_but_storage_lacks_makes_no_job(
    cluster, small_clip
):
    api = cluster.serve(0)
    job = api.submit(small_clip)
    (source,) = cluster.stored()
    (cluster.data.storage / source).unlink()

    reuse = api.post_job(payload={"input": {"jobId": job["id"]}})

    assert refusal(reuse) == (409, "source_removed")


@pytest.mark.parametrize("flags", [(), ("--remove",)])
def test_another_databases_store_has_no_orphans_of_ours(pool, tmp_path, flags):
    theirs = tmp_path / f"theirs/jobs/{uuid4()}/{uuid4()}/result"
    theirs.parent.mkdir(parents=True)
    theirs.touch()
    (tmp_path / "theirs/store-id").write_text(str(uuid4()))

    done = pool.run("orphans", *flags, storage_url=tmp_path / "theirs")

    assert (done.returncode, done.stdout, theirs.exists()) == (1, "", True)
    assert "not this database's" in done.stderr
