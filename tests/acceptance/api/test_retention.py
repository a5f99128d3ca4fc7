import os
import uuid

from tests.support import internals, tus
from tests.support.service import until
from tests.support.web import refusal


def is_gone(service, job):
    return service.http.get(f"/api/jobs/{job['id']}").status_code == 404


def test_a_job_goes_when_its_own_time_is_up_and_others_stay(cluster, small_clip):
    service = cluster.serve()
    kept = service.complete(service.submit(small_clip, jobType="echo"))
    files = service.stored()
    waiting = service.submit(jobType="scripted", payload={"needs": ["a miracle"]}, ttlSeconds=1)
    brief = service.submit(small_clip, jobType="echo", ttlSeconds=1)

    until(lambda: is_gone(service, brief) and service.stored() == files)

    assert (service.job(kept), service.job(waiting)["status"]) == (kept, "QUEUED")


def test_sources_go_only_after_their_last_job_and_results_stay(cluster, small_clip):
    service = cluster.serve(0, keep_sources_seconds=0)
    cancelled, waiting = (service.submit(small_clip, jobType="echo") for _ in range(2))
    service.call("POST", f"/api/jobs/{cancelled['id']}/cancel")

    until(lambda: len(service.stored("sources/")) == 1)
    retry = service.http.post(f"/api/jobs/{cancelled['id']}/retry")
    reuse = service.post_job(payload={"input": {"jobId": cancelled["id"]}})
    assert refusal(retry) == refusal(reuse) == (409, "source_removed")

    cluster.worker()
    service.complete(waiting)
    until(lambda: not service.stored("sources/"))
    assert (
        service.http.get(f"/api/jobs/{waiting['id']}/download").content == small_clip.read_bytes()
    )


def test_results_go_and_the_job_says_so(cluster, small_clip):
    service = cluster.serve(keep_results_seconds=0)
    job = service.complete(service.submit(small_clip, jobType="echo"))

    until(lambda: not service.stored("jobs/"))

    job = service.job(job)
    assert (job["status"], job["result"]["outputs"]) == ("COMPLETED", [])
    assert job["resultsRemovedAt"] is not None
    assert refusal(service.http.get(f"/api/jobs/{job['id']}/download")) == (410, "results_removed")
    assert len(service.stored("sources/")) == 1


def test_ended_jobs_go_unless_they_asked_for_longer(cluster, small_clip):
    service = cluster.serve(keep_jobs_seconds=0)
    lasting = service.complete(service.submit(jobType="scripted", ttlSeconds=3600))
    job = service.submit(small_clip, jobType="echo")

    until(lambda: is_gone(service, job) and len(service.stored()) == 1)

    assert service.job(lasting) == lasting


def test_a_folder_that_cannot_be_removed_blocks_no_other(cluster):
    service = cluster.serve()
    stuck, other = (service.complete(service.submit(jobType="scripted")) for _ in range(2))
    folder = cluster.data.storage / "jobs" / stuck["id"]
    folder.symlink_to(folder.rename(cluster.folder / "moved"))  # rmtree refuses a link.

    for job in (stuck, other):
        service.call("DELETE", f"/api/jobs/{job['id']}")

    until(lambda: not service.stored(f"jobs/{other['id']}"))
    service.wait_for_log("Could not remove")


def test_only_late_writes_are_removed(cluster, small_clip, tmp_path):
    service = cluster.serve(stray_sweep_seconds=0.2)
    tus.patch(service, upload := tus.create(service, 4), 0, b"1234")
    done = service.complete(service.submit(jobType="echo", payload=tus.as_input(upload)))
    deleted_source = service.complete(service.submit(small_clip, jobType="echo"))
    source = next(key for key in service.stored("sources/") if key.endswith("original"))
    fail = {"fail_while": str(tmp_path)}
    failed, deleted = (
        service.wait(service.submit(jobType="scripted", payload=fail, maxRetries=0))
        for _ in range(2)
    )
    late = [f"jobs/{job['id']}/{service.attempts(job)[0]['id']}/a" for job in (failed, deleted)]
    for job in (deleted, deleted_source):
        service.call("DELETE", f"/api/jobs/{job['id']}")
    until(lambda: len(internals.sql(cluster, "SELECT FROM jobs")) == 2, "the rows to go")
    until(lambda: len(service.stored()) == 2, "the files to go")
    gate = str(tmp_path / "{name}")
    busy = service.submit(jobType="scripted", payload={"parts": 2, "wait_for": gate})
    (tmp_path / "part0.txt").touch()
    service.wait(busy, lambda job: job["playable"])
    until(lambda: len(service.stored(f"jobs/{busy['id']}/")) == 3)  # With the init segment.
    needed = until(lambda: (keys := service.stored()) and not any("/." in k for k in keys) and keys)
    (published,) = service.stored(f"jobs/{done['id']}")
    new = uuid.uuid4
    piece = f"sources/{upload.rpartition('/')[2]}/pieces/{new()}"
    draft = f"{published.rpartition('/')[0]}/.{new().hex}.part"
    unknown = {f"jobs/{new()}/{new()}/a", f"sources/{new()}/b", published + "2"}
    foreign = {"jobs/notes.txt", "jobs/.notes.part", "probes/notes.txt"}

    for key in (*foreign, *unknown, *late, source, piece, draft, f"probes/{new()}/probe"):
        path = cluster.data.storage / key
        path.parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "old").touch()
        os.utime(tmp_path / "old", (0, 0))
        (tmp_path / "old").rename(path)

    until(lambda: service.stored() <= needed | unknown | foreign)
    assert set(cluster.run("orphans").stdout.split()) & service.stored() == unknown
    assert service.stored() == needed | unknown | foreign
