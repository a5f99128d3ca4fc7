import asyncio
import os
import shutil
from uuid import UUID, uuid4

import pytest

from tests.support.backups import check, contents, faults
from tests.support.service import stored_keys, until
from transcoder.app.backups import copying, directory
from transcoder.app.retention.sweep import sweep
from transcoder.domain.errors import SetupError, StorageUnavailable, WrongStore
from transcoder.postgres import dump, holds
from transcoder.postgres.database import connect
from transcoder.storage.local import LocalStorage

_HOLDS = "SELECT value FROM metadata WHERE name ^@ 'sweep_hold/'"


class Interrupted(Exception):
    pass


def interrupt(done, total):
    raise Interrupted


@pytest.fixture
def after_snapshot(monkeypatch):
    """Calls a function once, between the first snapshot and the copying of its files."""
    calls, copy = [], copying.FileCopier.copy

    async def late_copy(*arguments):
        while calls:
            await asyncio.to_thread(calls.pop())
        await copy(*arguments)

    monkeypatch.setattr(copying.FileCopier, "copy", late_copy)
    return calls.append


def sweep_now(live):
    async def run():
        async with connect(live.database_url) as db:
            await sweep(db, LocalStorage(live.storage_url))

    asyncio.run(run())


def rot(path):
    """Changes the content alone, as a failing disk does."""
    before = path.stat()
    path.write_bytes(bytes(before.st_size))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_job_deleted_meanwhile_is_whole_in_it_and_gone_from_the_next(
    api, live, add_job, place, after_snapshot, monkeypatch
):
    monkeypatch.setattr(directory, "_FOLDERS_A_PASS", 1)
    monkeypatch.setattr(copying, "_FILES_A_BATCH", 1)
    (deleted, *gone), (_, *kept) = add_job(), add_job()

    def delete():
        api.call("DELETE", f"/api/jobs/{deleted['id']}")
        sweep_now(live)

    after_snapshot(delete)
    first = live.back_up(place)

    assert (first.jobs, first.copied_files, first.problems) == (2, 4, [])
    assert stored_keys(place / "files") == {*gone, *kept}
    assert live.sql(_HOLDS) == []
    until(lambda: api.stored() == set(kept), "the sweep to go on")

    _, *new = add_job()
    second = live.back_up(place)

    assert (second.jobs, second.files, second.copied_files, second.removed_files) == (2, 4, 2, 2)
    assert stored_keys(place / "files") == {*kept, *new}
    assert len(list(place.glob("files/*/*"))) == 4
    assert len(list(place.glob("snapshots/*"))) == 1
    assert check(place).problems == []


def test_files_that_go_when_the_hold_has_run_out_lead_to_a_new_snapshot(
    api, live, add_job, place, after_snapshot
):
    (deleted, *_), (_, *kept) = add_job(), add_job()

    def delete():
        api.call("DELETE", f"/api/jobs/{deleted['id']}")
        live.sql("UPDATE metadata SET value = '0' WHERE name ^@ 'sweep_hold/'")
        until(lambda: api.stored() == set(kept), "the sweep to ignore the hold")

    after_snapshot(delete)
    report = live.back_up(place, lease=6000)

    assert (report.jobs, report.files, report.problems) == (1, 2, [])
    assert stored_keys(place / "files") == set(kept)


def test_the_hold_is_renewed_and_ends_by_itself_when_the_backup_is_killed(
    api, live, add_job, place, after_snapshot, monkeypatch
):
    job, *_ = add_job()

    def wait_for_renewal():
        first = live.sql(_HOLDS)
        until(lambda: live.sql(_HOLDS) != first, "a renewal")

    after_snapshot(wait_for_renewal)
    monkeypatch.setattr(holds, "release", lambda _: asyncio.sleep(0))
    live.back_up(place, lease=1)
    api.call("DELETE", f"/api/jobs/{job['id']}")

    until(lambda: not api.stored(), "the sweep to go on")
    assert len(live.sql(_HOLDS)) == 1
    monkeypatch.undo()
    live.back_up(place)
    assert live.sql(_HOLDS) == []


def test_an_interrupted_backup_leaves_the_one_before_and_its_copies_are_used(
    api, live, add_job, place, monkeypatch
):
    old, *_ = add_job()
    live.back_up(place)
    before = contents(place)
    add_job()
    api.call("DELETE", f"/api/jobs/{old['id']}")

    with pytest.raises(Interrupted):
        live.back_up(place, interrupt)
    assert contents(place) == before
    with monkeypatch.context() as patched:
        patched.setattr(directory.BackupDirectory, "_write_manifest", interrupt)
        with pytest.raises(Interrupted):
            live.back_up(place)

    assert contents(place).items() > before.items()
    assert check(place).problems == []
    report = live.back_up(place)
    assert (report.files, report.copied_files, report.removed_files) == (2, 0, 2)
    assert check(place).problems == []


def test_a_second_backup_or_a_check_is_refused_while_one_runs(live, place, after_snapshot):
    def try_others():
        for other in (live.back_up, check):
            with pytest.raises(SetupError, match="Another backup, check or restore is using"):
                other(place)

    after_snapshot(try_others)

    assert live.back_up(place).problems == []


@pytest.mark.parametrize(
    ("name", "text", "refusal"),
    [
        ("files/holiday.jpg", "mine", "holds other files"),
        (
            "transcoder-backup.json",
            f'{{"format": 1, "storeId": "{UUID(int=1)}"}}',
            "another instal",
        ),
        ("transcoder-backup.json", '{"format": 2}', "made by a newer Transcoder"),
        ("transcoder-backup.json", '{"form', "transcoder-backup.json is damaged"),
    ],
)
def test_a_directory_with_something_else_is_refused_and_untouched(live, place, name, text, refusal):
    (place / name).parent.mkdir(parents=True)
    (place / name).write_text(text)
    mode = place.stat().st_mode

    with pytest.raises(SetupError, match=refusal):
        live.back_up(place)

    assert (contents(place), place.stat().st_mode) == ({name: text.encode()}, mode)


def test_an_unmounted_store_does_not_empty_the_backup(live, add_job, place, tmp_path):
    add_job()
    live.back_up(place)
    before = contents(place)
    live.storage_url = tmp_path

    with pytest.raises(WrongStore):
        live.back_up(place)

    assert contents(place) == before


def test_what_storage_has_lost_is_named_each_time_and_a_copy_is_kept(live, add_job, place):
    early, saved, _ = add_job()
    live.back_up(place)
    late, never, rotten = add_job()
    for key in (saved, never):
        (live.storage_url / key).unlink()
    rot(live.storage_url / rotten)

    for _ in range(2):
        problems = live.back_up(place).problems

        assert {p.key: (p.fault, p.is_in_backup, *map(str, p.job_ids)) for p in problems} == {
            saved: ("missing_from_storage", True, early["id"]),
            never: ("missing_from_storage", False, late["id"]),
            rotten: ("damaged_in_storage", False, late["id"]),
        }
    assert (place / "files" / saved).read_bytes() == b"content"
    assert faults(check(place)) == dict.fromkeys([never, rotten], "never_backed_up")


def test_one_unreadable_file_is_named_and_an_outage_fails_the_backup(
    live, add_job, place, monkeypatch
):
    _, result, source = add_job()
    read = LocalStorage.read

    async def fail(*_):
        raise StorageUnavailable("The storage directory failed.")
        yield

    monkeypatch.setattr(copying, "_READ_PAUSES_SECONDS", (0, 0))
    monkeypatch.setattr(
        LocalStorage, "read", lambda s, k, *r: (fail if k == result else read)(s, k, *r)
    )
    assert faults(live.back_up(place)) == {result: "unreadable_in_storage"}
    monkeypatch.setattr(LocalStorage, "list", fail)
    with pytest.raises(StorageUnavailable):
        live.back_up(place)

    assert stored_keys(place / "files") == {source}


def test_damage_to_the_backup_is_named_and_repaired(live, add_job, place):
    (_, rotten, missing), (_, edited, _) = add_job(), add_job()
    live.back_up(place)
    rot(place / "files" / rotten)
    (place / "files" / missing).unlink()
    (place / "files" / edited).write_bytes(b"CONTENT")
    os.utime(place / "files" / edited, (0, 0))
    (place / "files" / edited).with_name(f".{uuid4().hex}.part").touch()

    assert faults(check(place)) == {
        rotten: "damaged_in_backup",
        missing: "missing_from_backup",
        edited: "damaged_in_backup",
    }
    assert live.back_up(place).copied_files == 2
    assert faults(check(place)) == {rotten: "damaged_in_backup"}
    assert live.back_up(place, repair=True).copied_files == 1
    assert set(contents(place / "files").values()) == {b"content"}

    (table,) = place.glob("snapshots/*/jobs.copy.gz")
    rot(table)
    with pytest.raises(SetupError, match=r"jobs\.copy\.gz is damaged"):
        check(place)
    live.back_up(place)
    assert check(place).problems == []


def test_a_bad_copy_of_a_lost_file_is_kept_and_counts_again_once_it_reads(live, add_job, place):
    _, result, _ = add_job()
    live.back_up(place)
    (live.storage_url / result).unlink()
    copy = place / "files" / result
    rot(copy)

    assert faults(live.back_up(place, repair=True)) == {result: "missing_from_storage"}
    live.back_up(place)

    assert copy.exists()
    assert faults(check(place)) == {result: "never_backed_up"}
    copy.write_bytes(b"content")
    live.back_up(place)
    assert check(place).problems == []


def test_a_damaged_table_does_not_let_a_damaged_original_replace_its_copy(live, add_job, place):
    _, result, _ = add_job()
    live.back_up(place)
    rot(live.storage_url / result)
    rot(*place.glob("snapshots/*/jobs.copy.gz"))

    live.back_up(place)

    assert (place / "files" / result).read_bytes() == b"content"
    assert check(place).problems == []


def test_a_backup_that_was_copied_elsewhere_stays_incremental(live, add_job, place, tmp_path):
    add_job()
    live.back_up(place)
    moved = shutil.copytree(place, tmp_path / "moved", copy_function=shutil.copyfile)

    report = live.back_up(moved)

    assert (report.files, report.copied_files) == (2, 0)


def test_every_table_and_sequence_of_the_migrations_is_saved(live):
    """A migration that adds one must also add it to `postgres/dump.py`."""
    ours = "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = "
    alone = "NOT EXISTS (SELECT FROM pg_depend WHERE objid = oid AND deptype IN ('a', 'i'))"

    assert {name for (name,) in live.sql(f"{ours} 'r'")} == {*dump.TABLES, *dump.UNSAVED_TABLES}
    assert {name for (name,) in live.sql(f"{ours} 'S' AND {alone}")} == set(dump.SEQUENCES)
