import signal
from functools import partial
from glob import glob

from tests.faults.pool import SHORT_LEASE, is_id_of, submit_script
from tests.support.service import FINAL, is_alive, until
from tests.support.throttle import slowed_encoder
from tests.support.wrappers import wrapper


def test_an_encode_outlives_its_worker_and_ffmpeg_does_not(pool, api, clip, throttle):
    throttle.slow_down()
    doomed = pool.worker(ffmpeg=throttle.path, lease_seconds=SHORT_LEASE)
    job = api.submit(clip)
    slowed_encoder(doomed)
    children = doomed.descendants()

    doomed.kill()

    until(lambda: not any(map(is_alive, children)), "the dead worker's children to end", 30)
    pool.worker()
    pool.completes_once(job)
    pool.assert_plays(job)
    assert pool.outcomes(job, "chunk") == ["lost", "succeeded"]
    # Unlike `Path.glob`, this passes over a folder that is deleted meanwhile.
    left = partial(glob, "worker-*/*", root_dir=pool.data.scratch)
    until(lambda: not left(), "its scratch files to go")


def test_a_kill_during_a_long_job_repeats_only_the_running_chunk(pool, api, clip, tmp_path):
    held = tmp_path / "held"
    hold = f"if 'start_pts=50:' in str(args): open('{held}', 'w'); time.sleep(999)"
    stuck = wrapper(tmp_path / "ffmpeg", hold)
    doomed = pool.worker(ffmpeg=stuck, chunk_seconds=1, lease_seconds=SHORT_LEASE)
    job = api.submit(clip)
    until(held.exists, "the third chunk")
    midway = api.job(job)

    doomed.kill()
    pool.worker()

    assert (0 < midway["progress"] < 100, midway["etaSeconds"] > 0) == (True, True)
    assert pool.completes_once(job)["etaSeconds"] is None
    pool.assert_plays(job)
    assert pool.outcomes(job, "chunk") == ["succeeded"] * 2 + ["lost"] + ["succeeded"] * 2


def test_a_kill_between_writing_and_publishing_leaves_one_result(pool, api, gate):
    doomed = pool.worker(lease_seconds=SHORT_LEASE)
    job = pool.script(wait_for=gate)
    pool.wait_until_saved(job)
    unpublished = pool.files_of(job)

    doomed.kill()

    assert api.http.get(f"/api/jobs/{job['id']}/files/out.txt").is_client_error
    gate.touch()
    pool.worker()
    pool.completes_once(job)
    assert pool.outcomes(job) == ["lost", "succeeded"]
    assert not unpublished & pool.files_of(job)


def test_a_frozen_worker_cannot_publish_over_its_replacement(pool, api, gate):
    sleeper = pool.worker(lease_seconds=SHORT_LEASE)
    job = pool.script(wait_for=gate)
    pool.wait_until_saved(job)
    sleeper.send(signal.SIGSTOP)
    gate.touch()
    replacement = pool.worker()
    result = api.complete(job)["result"]

    sleeper.send(signal.SIGCONT)

    sleeper.wait_for_log("no longer ours")
    stale, fresh = api.attempts(job)
    assert (stale["outcome"], fresh["outcome"]) == ("lost", "succeeded")
    assert pool.completes_once(job)["result"] == result
    assert result["attempt"] == fresh["id"]
    replacement.stop()
    api.complete(pool.script())  # The worker that was frozen still works.


def test_an_input_that_kills_its_worker_is_dead_lettered_and_its_neighbour_is_not(pool, api, gate):
    worker = pool.worker(2, lease_seconds=SHORT_LEASE)
    neighbour = pool.script(wait_for=gate)
    pool.wait_until_saved(neighbour)
    poison = pool.script(crash=True)

    def supervise():
        nonlocal worker
        if worker.popen.poll() is not None:
            worker = pool.worker(2, lease_seconds=SHORT_LEASE, wait=False)
        # The other job shares the crashes until the crashing job has to run in isolation.
        is_running = is_id_of(worker, api.attempts(neighbour)[-1]["workerId"])
        is_alone = is_running and pool.outcomes(poison) == ["lost", "lost"]
        if is_alone or api.job(poison)["status"] in FINAL:
            gate.touch()
        return all(api.job(job)["status"] in FINAL for job in (poison, neighbour))

    until(supervise, "both jobs to end")

    dead = api.job(poison)
    assert (dead["status"], dead["failureCode"]) == ("DEAD_LETTER", "worker_lost")
    assert pool.outcomes(poison) == ["lost"] * 3
    pool.completes_once(neighbour)


def test_a_killed_serve_takes_up_where_it_left_off(cluster, tmp_path):
    first = cluster.serve(1, lease_seconds=SHORT_LEASE)
    (tmp_path / "part0.txt").touch()
    job = submit_script(first, parts=2, wait_for=tmp_path / "{name}")
    until(lambda: any(key.endswith("part1.txt") for key in cluster.stored()), "the second part")
    servers = first.descendants()

    first.kill()

    until(lambda: not any(map(is_alive, servers)), "the private servers to end")
    (tmp_path / "part1.txt").touch()
    second = cluster.serve(1, lease_seconds=SHORT_LEASE)
    assert second.complete(job)["retryCount"] == 0
    parts = [each for each in second.attempts(job) if each["task"]["kind"] == "part"]
    runs = [(each["task"]["seq"], each["outcome"]) for each in parts]
    assert runs == [(0, "succeeded"), (1, "lost"), (1, "succeeded")]
