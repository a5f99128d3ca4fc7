"""Storage is replaced by an empty directory, as an unmount does, and then put back."""

from contextlib import contextmanager

import pytest

from tests.support import internals, tus
from tests.support.service import until
from tests.support.web import refusal

AWAY = (503, "storage_unavailable")


@contextmanager
def unmounted(path):
    away = path.rename(path.with_name("away"))
    path.mkdir()
    try:
        yield away
    finally:
        away.rename(path)  # Fails if anything was written to the mount point.


def test_submits_and_downloads_get_503_from_the_first_request(pool, api, small_clip):
    pool.worker()
    done = api.complete(api.submit(small_clip, jobType="echo"))
    mixed = api.complete(pool.script(parts=1))  # Its ZIP begins with text from the database.
    link = api.call("POST", f"/api/jobs/{done['id']}/links", 201, json={})["baseUrl"]
    whole, pieces, half = (tus.create(api, 4) for _ in range(3))
    tus.patch(api, whole, 0, b"1234")
    for upload, offset in ((pieces, 0), (pieces, 2), (half, 0)):
        tus.patch(api, upload, offset, b"12")
    downloads = [
        f"/api/jobs/{done['id']}/download",
        f"/api/jobs/{done['id']}/files/copy.bin",
        f"/api/jobs/{mixed['id']}/download/zip",
        f"{link.rstrip('/')}/copy.bin",
    ]
    inputs = [tus.as_input(whole), tus.as_input(pieces), {"input": {"jobId": done["id"]}}]

    with unmounted(pool.data.storage):
        assert refusal(api.post_job(small_clip)) == AWAY
        creation = api.http.post("/api/uploads", headers=tus.TUS | {"Upload-Length": "4"})
        assert refusal(creation) == AWAY
        tus.patch(api, half, 2, b"34", expect=503)
        for payload in inputs:
            assert refusal(api.post_job(jobType="echo", payload=payload)) == AWAY
        for url in downloads:
            assert refusal(api.http.get(url)) == AWAY
            assert api.http.head(url).status_code == 503

    assert api.call("GET", "/api/jobs")["total"] == 2
    assert {api.http.get(url).status_code for url in downloads} == {200}
    tus.patch(api, half, 2, b"34")
    for payload in (*inputs, tus.as_input(half)):
        pool.completes_once(api.submit(jobType="echo", payload=payload))


def test_uploads_that_are_under_way_get_503_and_leave_nothing(cluster):
    api = cluster.serve()
    upload = tus.create(api, 4)
    headers = tus.BYTES | {"Upload-Offset": 0}
    with (
        tus.begun_form(api, b"form") as finish_form,
        tus.begun(api, "PATCH", upload, headers, b"12", b"34") as finish_patch,
    ):
        until(lambda: len(cluster.stored()) == 2, "both to begin")
        with unmounted(cluster.data.storage):
            assert (finish_form(), finish_patch()) == (503, 503)

    assert not cluster.stored()
    tus.patch(api, upload, 0, b"1234")
    job = api.complete(api.submit(jobType="echo", payload=tus.as_input(upload)))
    assert api.download(job, cluster.folder / "copy").read_bytes() == b"1234"


@pytest.mark.parametrize("is_remote", [False, True])
def test_running_tasks_spend_no_retry(pool, api, clip, throttle, gate, is_remote):
    throttle.hold()
    worker = pool.worker(2, ffmpeg=throttle.path, storage_url=api.url if is_remote else "")
    reading = api.submit(clip, maxRetries=0)
    saving = pool.script({"maxRetries": 0}, begin_after=gate)
    throttle.wait_until_held()
    until(lambda: api.attempts(saving), "both to start")

    with unmounted(pool.data.storage):
        gate.touch()
        throttle.release()
        worker.wait_for_log("Waiting for a service to come back")
        until(lambda: pool.outcomes(reading, "chunk") == ["handed_back"], "FFmpeg to fail")

    pool.completes_once(reading)
    pool.assert_plays(reading)
    pool.completes_once(saving)
    assert pool.outcomes(saving) == ["succeeded"]


def test_a_job_deleted_meanwhile_loses_its_files_afterwards(cluster, small_clip):
    api = cluster.serve()
    job = api.complete(api.submit(small_clip, jobType="echo"))

    with unmounted(cluster.data.storage):
        api.call("DELETE", f"/api/jobs/{job['id']}")
        api.wait_for_log("Could not remove")
        assert internals.sql(cluster, "SELECT FROM jobs")
        assert "not this database's" in cluster.run("doctor").stdout

    until(lambda: not cluster.stored(), "the files to go")


def test_serve_does_not_adopt_the_mount_point_of_a_store_that_has_only_pieces(cluster):
    api = cluster.serve(0)
    tus.patch(api, tus.create(api, 4), 0, b"12")
    api.stop()

    with unmounted(cluster.data.storage):
        assert "does not hold this database's files" in cluster.run("serve", "--port", 0).stderr
