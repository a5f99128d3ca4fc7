import json
from datetime import datetime

from tests.support import internals
from tests.support.service import until


def moment(text):
    return datetime.fromisoformat(text).timestamp()


def test_retries_wait_longer_each_time_and_end_in_the_dead_letters(pool, api, tmp_path):
    broken = tmp_path / "broken"
    broken.touch()
    pool.worker(retry_delay=0.25)
    job = pool.script(fail_while=broken)
    other = pool.script({"maxRetries": 0}, fail_while=broken)
    refused = pool.script(refuse=True)

    dead = api.wait(job)

    assert (dead["status"], dead["retryCount"], dead["failureCode"]) == (
        "DEAD_LETTER",
        3,
        "scripted",
    )
    attempts = api.attempts(job)
    assert [each["outcome"] for each in attempts] == ["failed"] * 4
    for before, after, delay in zip(attempts, attempts[1:], (0.25, 0.5, 1), strict=False):
        assert moment(after["startedAt"]) - moment(before["finishedAt"]) >= delay
    assert (attempts[0]["command"], attempts[0]["log"]) == ("follow the script", "all is well")
    assert (api.wait(refused)["status"], pool.outcomes(refused)) == ("FAILED", ["failed"])
    until(lambda: not pool.files_of(job), "the failed attempts' files to go")
    listed = json.loads(pool.run("jobs", "dlq", "--json").stdout)["items"]
    assert [each["id"] for each in listed] == [other["id"], job["id"]]

    broken.unlink()

    assert api.call("POST", "/api/jobs/dlq/retry", json={"failureCode": "else"}) == {"retried": 0}
    assert pool.run("jobs", "retry", other["id"]).returncode == 0
    assert api.call("POST", "/api/jobs/dlq/retry", json={}) == {"retried": 1}
    pool.completes_once(job)
    pool.completes_once(other)
    assert api.call("GET", "/api/jobs/dlq")["items"] == []
    api.call("POST", f"/api/jobs/{job['id']}/retry", expect=409)


def test_a_job_says_what_it_is_waiting_for(pool, api, gate, tmp_path):
    def waits_for(job, what):
        return until(lambda: (now := api.job(job))["waitingFor"] == what and now, what)

    failing = pool.script(fail_while=tmp_path)
    choosy = pool.script({"priority": "high"}, needs=["lathe"])
    running = pool.script(wait_for=gate)
    last = pool.script()
    assert api.job(failing)["waitingFor"] == "worker"

    pool.worker(retry_delay=600)

    pool.wait_until_saved(running)
    assert api.job(running)["waitingFor"] is None
    waits_for(last, "turn")
    waits_for(choosy, "capability lathe")
    delayed = waits_for(failing, "retry")
    assert 599 <= moment(delayed["nextRetryAt"]) - moment(delayed["updatedAt"]) <= 660

    pool.worker(SCRIPTED_CAPABILITIES="lathe")

    pool.completes_once(choosy)


def test_a_plan_that_no_worker_can_follow_is_made_again(pool, api, clip, throttle):
    throttle.hold()
    old = pool.worker(ffmpeg=throttle.path, drain_seconds=0)
    job = api.submit(clip)
    throttle.wait_until_held()
    old.stop()
    # As if the worker that made the plan had had another FFmpeg.
    stranded = "UPDATE tasks SET needs = needs || '{recipe:old}' WHERE job_id = $1 AND stage > 0"
    internals.sql(pool, stranded, job["id"])

    pool.worker(replan_seconds=1)

    assert api.complete(job)["retryCount"] == 0
    assert pool.outcomes(job, "start") == ["succeeded", "succeeded"]
    pool.assert_plays(job)
