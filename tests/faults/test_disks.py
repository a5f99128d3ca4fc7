import errno
from contextlib import contextmanager

import pytest

from tests.faults.pool import SHORT_LEASE
from tests.support import internals, namespaces
from tests.support.service import free_port, until


@contextmanager
def moved_away(path):
    away = path.rename(path.with_name("away"))
    try:
        yield
    finally:
        away.rename(path)


def fill(path):
    with path.open("wb", buffering=0) as file, pytest.raises(OSError) as stopped:  # noqa: PT011, PT012
        while True:
            file.write(bytes(1 << 20))
    assert stopped.value.errno == errno.ENOSPC


@pytest.mark.usefixtures("needs_namespaces")
def test_a_worker_with_a_full_disk_hands_back_and_returns_by_itself(pool, api, clip, throttle):
    throttle.hold()
    port, scratch = free_port(), pool.data.scratch
    disk = namespaces.own_disk(scratch, "32m")
    worker = pool.worker(wrapper=disk, ffmpeg=throttle.path, health_port=port)
    job = api.submit(clip)
    throttle.wait_until_held()
    filler = namespaces.as_seen_by(worker, scratch / "filler")

    fill(filler)
    throttle.release()

    pool.wait_for_problem(worker, "disk is full")
    api.wait(job, lambda job: job["waitingFor"] == "worker")
    assert pool.outcomes(job, "chunk") == ["handed_back"]
    assert internals.health(port)["http"] == 503

    filler.unlink()

    pool.completes_once(job)
    pool.assert_plays(job)
    assert internals.health(port)["http"] == 200


def test_a_finished_encode_waits_for_storage_to_come_back(pool, api, clip, throttle, tmp_path):
    throttle.hold()
    mount = tmp_path / "mount"
    mount.symlink_to(pool.data.storage)
    worker = pool.worker(storage_url=mount, ffmpeg=throttle.path)
    job = api.submit(clip)
    throttle.wait_until_held()

    with moved_away(mount):
        throttle.release()
        pool.wait_for_problem(worker, "storage")

    pool.completes_once(job)
    pool.assert_plays(job)


def test_the_service_says_that_its_storage_is_down_and_loses_nothing(pool, api):
    worker = pool.worker()

    with moved_away(pool.data.storage):
        job = pool.script()
        pool.wait_for_problem(worker, "storage")
        state = internals.health(api.port)
        assert (state["http"], state["storage"]) == (503, "down")

    pool.completes_once(job)


def test_a_worker_that_alone_has_lost_its_storage_hands_its_task_back(pool, api, tmp_path):
    mount = tmp_path / "mount"
    mount.symlink_to(pool.data.storage)
    pool.worker(storage_url=mount, lease_seconds=SHORT_LEASE)
    (tmp_path / "part0.txt").touch()
    job = pool.script(parts=2, begin_after=tmp_path / "{name}")
    until(lambda: pool.outcomes(job, "part") == ["succeeded", None], "the second part")

    mount.unlink()
    (tmp_path / "part1.txt").touch()
    pool.worker()

    pool.completes_once(job)
    assert pool.outcomes(job, "part") == ["succeeded", "handed_back", "succeeded"]


def test_what_was_saved_before_a_worker_lost_its_storage_is_published(pool, api, gate, tmp_path):
    mount = tmp_path / "mount"
    mount.symlink_to(pool.data.storage)
    pool.worker(storage_url=mount)
    job = pool.script(wait_for=gate)
    # The file shows before its save returns; the command is recorded only after that.
    until(lambda: any(each["command"] for each in api.attempts(job)), "the save to end")

    mount.unlink()
    gate.touch()

    pool.completes_once(job)
    assert pool.outcomes(job) == ["succeeded"]
    assert api.download(job, tmp_path / "out").read_text() == "done"
