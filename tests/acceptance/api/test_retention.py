import os
import uuid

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


def test_a_folder_that_will_not_go_keeps_no_other(cluster):
    service = cluster.serve()
    stuck, other = (service.complete(service.submit(jobType="scripted")) for _ in range(2))
    folder = cluster.data.storage / "jobs" / stuck["id"]
    folder.symlink_to(folder.rename(cluster.folder / "moved"))  # rmtree refuses a link.

    for job in (stuck, other):
        service.call("DELETE", f"/api/jobs/{job['id']}")

    until(lambda: not service.stored(f"jobs/{other['id']}"))
    service.wait_for_log("Could not remove")


def test_stray_files_go_and_nothing_else_does(cluster, small_clip, tmp_path):
    service = cluster.serve(stray_sweep_seconds=0.2)
    done = service.complete(service.submit(small_clip, jobType="echo"))
    gate = str(tmp_path / "{name}")
    busy = service.submit(jobType="scripted", payload={"parts": 2, "wait_for": gate})
    (tmp_path / "part0.txt").touch()
    service.wait(busy, lambda job: job["playable"])
    until(lambda: len(service.stored(f"jobs/{busy['id']}/")) == 2)
    (cluster.data.storage / "jobs/notes.txt").write_text("Somebody else's.")
    needed = until(lambda: (keys := service.stored()) and not any("/." in k for k in keys) and keys)
    (published,) = service.stored(f"jobs/{done['id']}")
    new = uuid.uuid4

    for key in (
        f"jobs/{new()}/{new()}/a",
        f"sources/{new()}/b",
        f"probes/{new()}/c",
        published + "2",
    ):
        (cluster.data.storage / key).parent.mkdir(parents=True, exist_ok=True)
        (cluster.data.storage / key).write_text("stray")

    draft = (cluster.data.storage / published).with_name(".crashed.part")
    draft.touch()
    os.utime(draft, (0, 0))

    until(lambda: service.stored() <= needed)
    assert service.stored() == needed
