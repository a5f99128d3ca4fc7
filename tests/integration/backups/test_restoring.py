import asyncio
import gzip
import hashlib
import json
from uuid import uuid4

import pytest

from tests.support.backups import Installation, contents, empty_database, faults
from tests.support.service import stored_keys, until
from transcoder.app.backups import restore
from transcoder.app.backups.create import OLDEST_SCHEMA
from transcoder.domain.errors import SetupError
from transcoder.postgres import dump
from transcoder.postgres.database import connect
from transcoder.postgres.migrate import migrate, migrate_within
from transcoder.storage.local import LocalStorage
from transcoder.storage.marker import adopt_store

_STILL_SETTLING = {"metadata", "ledger", "usage", "history", "queues", "shares", "slot_changes"}
_DEFINITIONS = """SELECT concat(conrelid::regclass, conname, pg_get_constraintdef(oid))
    FROM pg_constraint WHERE connamespace = 'public'::regnamespace
    UNION ALL SELECT concat(pg_get_triggerdef(oid), tgenabled) FROM pg_trigger
        WHERE NOT tgisinternal
    UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' ORDER BY 1"""


def start(installation):
    """What `serve` does before it serves."""

    async def run():
        async with connect(installation.database_url) as db:
            await migrate(db)
            return await adopt_store(db, LocalStorage(installation.storage_url))

    return asyncio.run(run())


def files(installation):
    """Without the marker and the self-tests' files, which a running service keeps changing."""
    return {
        prefix + path: content
        for prefix in ("jobs/", "sources/")
        for path, content in contents(installation.storage_url / prefix).items()
    }


def rows(installation, table):
    return installation.sql(f"SELECT {table}::text FROM {table} ORDER BY 1")


def test_rows_files_and_schema_are_as_they_were(api, live, target, place, add_job):
    add_job()
    text = 'tab\t, line\n, \\N, \\., "é" and 字'
    api.complete(
        api.submit(jobType="scripted", payload={"parts": 2, "text": text}, metadata={"a": text})
    )
    until(lambda: not live.sql("SELECT FROM attempts WHERE sweep_at IS NOT NULL"), "the sweep")
    live.back_up(place)
    target.sql("CREATE TABLE another_programs AS SELECT 1")
    start(target)

    report, is_restored = target.restore(place)

    assert (is_restored, report.problems) == (True, [])
    assert start(target) == start(live)
    for table in set(dump.TABLES) - _STILL_SETTLING:
        assert rows(target, table) == rows(live, table), table
    assert target.sql(_DEFINITIONS) == live.sql(_DEFINITIONS)
    assert rows(target, "another_programs") == [("(1)",)]
    assert files(target) == files(live)
    assert target.sql("SELECT FROM metadata WHERE name ^@ 'sweep_hold/'") == []


def test_an_installation_with_data_is_refused_and_untouched(live, target, place, add_job, tmp_path):
    add_job()
    live.back_up(place)
    (tmp_path / "other").mkdir()
    (tmp_path / "other/store-id").write_text(str(uuid4()))
    unmarked = tmp_path / f"unmarked/jobs/{uuid4()}/file"
    unmarked.parent.mkdir(parents=True)
    unmarked.touch()
    before = contents(tmp_path), files(live), rows(live, "jobs")

    for database, storage, refusal in [
        (live.database_url, target.storage_url, "This installation holds data"),
        (target.database_url, live.storage_url, "--reuse-storage"),
        (target.database_url, tmp_path / "other", "belongs to another installation"),
        (target.database_url, tmp_path / "unmarked", "belongs to another installation"),
    ]:
        with pytest.raises(SetupError, match=refusal):
            Installation(database, storage).restore(place)

    assert (contents(tmp_path), files(live), rows(live, "jobs")) == before
    assert target.sql("SELECT FROM pg_tables WHERE schemaname = 'public'") == []


@pytest.mark.parametrize("moment", ["copying", "loading", "marking"])
def test_it_is_run_again_after_an_interruption(live, target, place, add_job, monkeypatch, moment):
    add_job()
    live.back_up(place)
    write_marker = restore.write_marker

    def fail(*_):
        raise InterruptedError

    def mark(storage, text):
        return write_marker(storage, text) if text.startswith("restoring") else fail()

    with monkeypatch.context() as patched:
        if moment == "loading":
            patched.setattr(dump, "analyze", fail)
        patched.setattr(restore, "write_marker", mark)
        with pytest.raises(InterruptedError):
            target.restore(place, fail if moment == "copying" else lambda *_: None)
    with pytest.raises(SetupError, match="run `transcoder restore` again"):
        start(target)

    report, is_restored = target.restore(place)

    assert (is_restored, report.copied_files) == (True, 2 if moment == "copying" else 0)
    assert start(target) == start(live)
    assert rows(target, "jobs") == rows(live, "jobs")
    with pytest.raises(SetupError, match="holds data"):
        target.restore(place)


def test_a_damaged_file_is_never_restored_and_the_rest_only_on_request(
    live, target, place, add_job
):
    _, result, source = add_job()
    live.back_up(place)
    (place / "files" / result).write_bytes(b"CONTENT")

    report, is_restored = target.restore(place)

    assert (is_restored, faults(report)) == (False, {result: "damaged_in_backup"})
    with pytest.raises(SetupError, match="did not end"):
        start(target)
    assert target.restore(place, skip_damaged=True)[1]
    assert stored_keys(target.storage_url) == {source}
    assert start(target) == start(live)


def test_beside_its_own_storage_it_adds_what_is_missing_and_removes_nothing(
    live, target, place, add_job
):
    _, result, _ = add_job()
    live.back_up(place)
    add_job(b"newer")
    everything = files(live) | {"store-id": (live.storage_url / "store-id").read_bytes()}
    for key in everything.keys() - {result}:
        (target.storage_url / key).parent.mkdir(parents=True, exist_ok=True)
        (target.storage_url / key).write_bytes(everything[key])

    report, is_restored = target.restore(place, reuse_storage=True)

    assert (is_restored, report.copied_files) == (True, 1)
    assert contents(target.storage_url) == everything


def test_the_oldest_schema_is_backed_up_without_being_migrated(
    origin, live, target, place, tmp_path
):
    async def set_up(url):
        async with connect(url) as db:
            async with db.unit_of_work() as work:
                await migrate_within(work, OLDEST_SCHEMA)
            return await adopt_store(db, LocalStorage(tmp_path / "old"))

    (tmp_path / "old").mkdir()
    with empty_database(origin[0]) as url:
        old, store_id = Installation(url, tmp_path / "old"), asyncio.run(set_up(url))
        old.back_up(place)
        assert old.sql("SELECT max(name) FROM migration") == [(OLDEST_SCHEMA,)]

    assert target.restore(place)[1]
    assert target.sql(_DEFINITIONS) == live.sql(_DEFINITIONS)
    assert start(target) == store_id


def write_format_1(place, store_id, job_id, key, content):
    """As the first release with backups wrote it. Never change this: such backups exist."""

    def sha256(data):
        return hashlib.sha256(data).hexdigest()

    snapshot_id = str(uuid4())
    job = {"id": job_id, "number": "7", "job_type": "echo", "payload": "{}", "request": "{}"}
    job |= {"priority": "normal", "max_retries": "3"}
    task = {"id": "9", "job_id": job_id, "stage": "0", "seq": "0", "kind": "start", "phase": "x"}
    task |= {"params": "null", "needs": "{type:echo}", "weight": "0", "priority": "normal"}
    task |= {"queued_at": "2026-01-01 00:00:00+00", "state": "ready", "run_at": "2026-01-01"}
    tables = {"tasks": task, "jobs": job, "metadata": {"name": "store_id", "value": store_id}}
    entry = {"key": key, "bytes": len(content), "sha256": sha256(content), "modifiedNs": 1}
    texts = {f"{name}.copy.gz": "\t".join(row.values()) for name, row in tables.items()}
    texts["files.jsonl.gz"] = json.dumps(entry)
    parts = {name: gzip.compress(f"{text}\n".encode()) for name, text in texts.items()}
    snapshot = {
        "id": snapshot_id,
        "takenAt": "2026-01-01T00:00:00Z",
        "release": "0.1.0",
        "schema": "0007_accounts",
        "jobs": 1,
        "tables": {name: list(row) for name, row in tables.items()},
        "sequences": {"jobs_number_seq": 7, "tasks_id_seq": 9},
        "bytes": len(content),
        "checksums": {name: sha256(data) for name, data in parts.items()},
    }
    parts["snapshot.json"] = json.dumps(snapshot).encode()
    latest = {"id": snapshot_id, "sha256": sha256(parts["snapshot.json"])}
    manifest = json.dumps({"format": 1, "storeId": store_id, "latest": latest}).encode()
    files = {f"snapshots/{snapshot_id}/{name}": data for name, data in parts.items()}
    for name, data in (
        files | {f"files/{key}": content, "transcoder-backup.json": manifest}
    ).items():
        (place / name).parent.mkdir(parents=True, exist_ok=True)
        (place / name).write_bytes(data)


def test_format_1_with_an_older_schema_is_loaded_and_migrated(live, target, place):
    store_id, job_id, key = str(uuid4()), str(uuid4()), f"sources/{uuid4()}/original"
    write_format_1(place, store_id, job_id, key, b"content")
    start(target)  # Its newer schema has to go first.

    assert target.restore(place)[1]

    assert start(target) == store_id
    assert (target.storage_url / key).read_bytes() == b"content"
    assert target.sql(_DEFINITIONS) == live.sql(_DEFINITIONS)
    assert target.sql("SELECT needs FROM queues") == [(["type:echo"],)]  # From a later migration.
    assert target.sql("SELECT nextval('jobs_number_seq')") == [(8,)]
