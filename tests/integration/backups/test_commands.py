import asyncio
import json
import stat
import subprocess

import httpx
import pytest

from tests.faults.pool import submit_script
from tests.support import internals, namespaces, tus
from tests.support.service import COMMAND, Cluster, until
from transcoder.cli.diagnostics.backups import check_backup
from transcoder.cli.runtime import Runtime


def test_a_busy_service_is_restored_elsewhere_and_carries_on(origin, api, add_job, place, tmp_path):
    cluster, _ = origin
    finished, *_ = add_job(b"finished")
    key = internals.new_key(cluster, "customer")
    link = api.call("POST", f"/api/jobs/{finished['id']}/links", 201, json={})["baseUrl"]
    tus.patch(api, upload := tus.create(api, 4), 0, b"12")
    (tmp_path / "part0.txt").touch()
    running = submit_script(api, parts=2, wait_for=tmp_path / "{name}")
    api.wait(running, lambda job: job["playable"])
    until(lambda: len(api.attempts(running)) == 3, "the second part to start")
    secrets = "SELECT name, value FROM metadata WHERE name LIKE '%secret' ORDER BY 1"

    backed_up = cluster.run("backup", place)

    assert (backed_up.returncode, backed_up.stdout) == (0, ""), backed_up.stderr
    assert "Jobs: 2. Files: 5 " in backed_up.stderr
    assert {stat.S_IMODE(path.stat().st_mode) for path in [place, *place.rglob("*")]} == {
        0o600,
        0o700,
    }
    (tmp_path / "part1.txt").touch()
    with Cluster(tmp_path / "elsewhere", api_key=api.key) as new:
        restored = new.run("restore", place, "--json")
        assert restored.returncode == 0, restored.stderr
        assert json.loads(restored.stdout)["copiedFiles"] == 5
        assert new.run("backup", tmp_path / "while stopped").returncode == 0
        again = new.serve()

        assert again.complete(running)["retryCount"] == 0
        assert len(again.attempts(running)) == 5  # The first part was not run again.
        assert httpx.get(f"{again.url}{httpx.URL(link).path}copy.bin").content == b"finished"
        assert again.http.get("/api/jobs", headers={"Authorization": f"Bearer {key}"}).is_success
        assert internals.sql(new, secrets) == internals.sql(cluster, secrets)
        tus.patch(again, upload, 2, b"34")
        joined = again.complete(again.submit(jobType="echo", payload=tus.as_input(upload)))
        assert again.download(joined, tmp_path / "joined").read_bytes() == b"1234"
        until(lambda: new.stored() == internals.needed_keys(new), "the leftovers to go")
        assert "restored or upgraded" not in again.log
        assert "A service is running" in new.run("restore", place).stderr


def test_the_exit_status_tells_a_lost_file_from_a_damaged_backup(origin, live, add_job, place):
    job, result, source = add_job()
    (live.storage_url / result).unlink()

    incomplete = origin[0].run("backup", place)
    (place / "files" / source).unlink()
    damaged = origin[0].run("backup", place, "--check")

    assert incomplete.returncode == 3
    assert f"{result}  missing from storage; job {job['id']}" in incomplete.stdout
    assert (damaged.returncode, "--repair" in damaged.stderr) == (1, True)
    assert any(source in n and "missing from backup" in n for n in damaged.stdout.splitlines())


def test_the_time_of_the_last_backup_is_shown(origin, api, live, place):
    taken_at = live.back_up(place).taken_at

    lines = api.http.get("/metrics").text.splitlines()

    (metric,) = [n for n in lines if n.startswith("transcoder_last_backup_timestamp_seconds")]
    assert float(metric.split()[1]) == taken_at.timestamp()
    state, detail = asyncio.run(check_backup(Runtime(api.data.path)))
    assert (state, f"{taken_at.astimezone():%Y-%m-%d %H:%M:%S}" in detail) == ("ok", True)


def test_a_wrong_data_directory_is_not_created(origin, place, tmp_path):
    done = origin[0].run("backup", place, "--data-dir", tmp_path / "typo")

    assert (done.returncode, "holds no installation" in done.stderr) == (1, True)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(not namespaces.are_available(), reason="A mount needs Linux and root.")
def test_a_full_disk_is_named(origin, live, add_job, place):
    add_job(bytes(1 << 20))
    place.mkdir()
    command = [*namespaces.own_disk(place, "1m"), *COMMAND, "backup", place]

    done = subprocess.run(command, env=origin[0].environment(), capture_output=True, text=True)

    assert done.returncode == 1
    assert done.stderr.startswith(f"Error: The disk of {place} is full")
    assert live.sql("SELECT FROM metadata WHERE name ^@ 'sweep_hold/'") == []
