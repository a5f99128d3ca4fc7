"""Starting, and failing to start."""

import json
import socket

import pytest

from tests.support import speech
from tests.support.service import Cluster, free_port


def error_line(done):
    """The one line that a failed start prints."""
    assert done.returncode == 1, done.stderr
    (line,) = [line for line in done.stderr.splitlines() if not line.startswith("{")]
    return line


def test_a_taken_port_is_one_sentence(cluster):
    with socket.create_server(("127.0.0.1", cluster.port)):
        assert "--port" in error_line(cluster.run("serve", "--port", cluster.port))


def test_a_data_directory_in_use_is_one_sentence(service, cluster):
    done = cluster.run("serve", "--port", 0, data_dir=service.data.path)

    assert "is in use" in error_line(done)


def test_a_worker_never_starts_a_database(cluster):
    assert "transcoder serve" in error_line(cluster.run("worker"))
    assert not cluster.data.postgres.exists()


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("database_url", "postgresql://ann:hunter2@127.0.0.1:{port}/db"),
        ("database_url", "mysql://ann:hunter2@127.0.0.1:{port}/db"),
        ("database_url", "postgresql://ann:hunter2/x@127.0.0.1:{port}/db"),
        ("cors_origins", "https://app.example/"),
        ("redis_url", "redis://:hunter2@127.0.0.1:{port}"),
        ("redis_url", "127.0.0.1:{port}"),
        ("storage_url", "http://127.0.0.1:{port}"),
        ("retry_delay", "soon"),
        ("webhook_secret", "hunter2"),
    ],
)
def test_a_bad_setting_or_an_unreachable_server_is_one_sentence(service, cluster, setting, value):
    settings = {"database_url": service.data.database_url, "redis_url": service.data.redis_url}

    done = cluster.run("serve", "--port", 0, **settings | {setting: value.format(port=free_port())})

    assert f"TRANSCODER_{setting.upper()}" in error_line(done)
    assert "hunter2" not in done.stderr


def test_the_urls_that_doctor_prints_work_as_settings(cluster, tmp_path, small_clip):
    cold = json.loads(cluster.run("doctor", "--json").stdout)
    assert cold["ok"]
    assert not cluster.data.path.exists()
    owner = cluster.serve(0)
    model = speech.model_folder()  # A new machine's cache lacks the default one.
    done = cluster.run("doctor", "--json", auto_install=False, speech_model=model)
    report = json.loads(done.stdout)
    assert {check["state"] for check in report["checks"]} == {"ok"}, report
    urls = {f"{name}_url": report[f"{name}Url"] for name in ("database", "redis", "storage")}

    with Cluster(tmp_path / "other", **urls) as other:
        job = owner.submit(small_clip, jobType="echo")
        other.serve().complete(job)

        assert not other.data.postgres.exists()


def test_doctor_says_what_is_broken_and_masks_passwords(cluster):
    url = f"postgresql://ann:hunter2@127.0.0.1:{free_port()}/db"

    done = cluster.run("doctor", "--json", database_url=url, ffmpeg="/nowhere/ffmpeg")

    report = json.loads(done.stdout)
    broken = {check["name"] for check in report["checks"] if check["state"] == "broken"}
    assert (done.returncode, report["databaseUrl"]) == (1, url.replace("hunter2", "***"))
    assert {"ffmpeg", "database"} <= broken
    assert "hunter2" not in done.stdout


def test_migrate_works_with_no_serve_and_reads_the_env_file(cluster):
    del cluster.settings["data_dir"]
    env = "\ufeff# Saved on Windows.\r\nTRANSCODER_DATA_DIR = 'from the file'\r\n"
    (cluster.folder / ".env").write_text(env)

    first, second = cluster.run("migrate"), cluster.run("migrate")

    assert "Applied" in first.stdout
    assert "up to date" in second.stdout
    assert (cluster.folder / "from the file/postgres").is_dir()


def test_a_new_storage_directory_is_closed_to_other_users(cluster):
    cluster.serve(0, storage_url=cluster.folder / "media")

    assert (cluster.folder / "media").stat().st_mode & 0o007 == 0


def test_a_database_and_a_store_that_do_not_belong_together_are_refused(cluster, small_clip):
    service = cluster.serve(0)
    service.submit(small_clip)
    service.stop()

    empty_store = cluster.run("serve", "--port", 0, storage_url=cluster.folder / "unmounted")
    new_database = cluster.run(
        "serve", "--port", 0, data_dir=cluster.folder / "new", storage_url=cluster.data.storage
    )

    assert "does not hold this database's files" in error_line(empty_store)
    assert "another database" in error_line(new_database)
    assert len(cluster.stored()) == 1
