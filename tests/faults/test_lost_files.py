"""A running job whose saved files are gone from storage, as after a restore by hand."""

import shutil
from collections import Counter

import pytest

from tests.faults.pool import CLIP_FRAMES
from tests.support import hls, internals
from tests.support.clips import count_frames, run_ffmpeg
from tests.support.service import until

FILE, STREAM = {"kind": "video", "quality": "low"}, {"kind": "hls", "segmentSeconds": 1}

_SAVED = """SELECT attempts.id FROM attempts JOIN tasks USING (job_id, stage, seq)
    WHERE job_id = $1 AND key = $2 AND outcome = 'succeeded'"""
# A step that is given a need which no worker offers waits, until the need is taken away.
_PAUSE = "UPDATE tasks SET needs = needs || '{pause}' WHERE job_id = $1 AND kind = $2 RETURNING 1"
_RESUME = "UPDATE tasks SET needs = array_remove(needs, 'pause') WHERE job_id = $1"
_OTHER_WORK = "SELECT FROM tasks WHERE job_id = $1 AND kind <> $2 AND state IN ('ready', 'running')"


def successes(api, job):
    return Counter(a["task"]["kind"] for a in api.attempts(job) if a["outcome"] == "succeeded")


@pytest.fixture
def paused_job(pool, api, clip, throttle):
    """Runs a job of four chunks until only steps of one kind could start."""

    def run(outputs, kind):
        throttle.hold()
        pool.worker(ffmpeg=throttle.path, chunk_seconds=1)
        job = api.submit(clip, payload={"outputs": outputs})
        throttle.wait_until_held()
        assert internals.sql(pool, _PAUSE, job["id"], kind)
        throttle.release()
        until(lambda: not internals.sql(pool, _OTHER_WORK, job["id"], kind), "the other steps")
        return job

    return run


def resume_and_check(pool, api, job):
    internals.sql(pool, _RESUME, job["id"])
    ended = api.complete(job)
    assert (ended["retryCount"], successes(api, job)["start"]) == (0, 1)
    for output in ended["result"]["outputs"]:
        if output["kind"] == "hls":
            path = hls.download(api.http, ended["playbackUrl"], pool.folder)
        else:
            path = api.download(job, pool.folder / "result.mp4", output["path"])
        run_ffmpeg("-xerror -i", path, "-f null -")
        assert count_frames(path) == CLIP_FRAMES
    published = {key for key in internals.needed_keys(pool) if job["id"] in key}
    until(lambda: pool.files_of(job) == published, "the leftovers to go")


@pytest.mark.parametrize(("output", "before"), [(FILE, "package"), (STREAM, "result")])
def test_only_the_lost_chunks_are_encoded_again(pool, api, paused_job, output, before):
    job = paused_job([output], before)
    chunks = successes(api, job)["chunk"]
    for key in ("video/shared/0/", "video/shared/2/"):
        ((attempt_id,),) = internals.sql(pool, _SAVED, job["id"], key)
        lost = min(each for each in pool.files_of(job) if str(attempt_id) in each)
        (pool.data.storage / lost).unlink()

    resume_and_check(pool, api, job)

    assert successes(api, job)["chunk"] == chunks + 2


def test_a_job_that_has_lost_all_that_it_made_is_handed_back_once(pool, api, paused_job):
    job = paused_job([STREAM, FILE], "package")
    shutil.rmtree(pool.data.storage / "jobs" / job["id"])

    resume_and_check(pool, api, job)

    assert pool.outcomes(job).count("handed_back") == 1


def test_storage_that_keeps_losing_files_ends_in_a_dead_letter(pool, api, tmp_path):
    """This job has counters, so all of it is made again each time."""
    pool.worker()
    job = pool.script({"maxRetries": 0}, parts=2, wait_for=tmp_path / "{name}")

    for run in range(4):
        (tmp_path / "part0.txt").touch()
        until(lambda: successes(api, job)["part"] == 2 * run + 1, "the first part")  # noqa: B023
        (tmp_path / "part0.txt").unlink()
        for key in pool.files_of(job):
            if key.endswith("part0.txt"):
                (pool.data.storage / key).unlink(missing_ok=True)
        (tmp_path / "part1.txt").touch()
        until(lambda: len(pool.outcomes(job, "join")) > run, "the last step")  # noqa: B023
        (tmp_path / "part1.txt").unlink()

    ended = api.wait(job)
    assert (ended["status"], ended["failureCode"]) == ("DEAD_LETTER", "file_missing")
    assert pool.outcomes(job, "join") == ["handed_back"] * 3 + ["failed"]
