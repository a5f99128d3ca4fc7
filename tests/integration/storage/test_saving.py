"""A task waits out storage that is down, but not storage that refuses its file alone."""

from uuid import uuid4

import pytest

from transcoder.domain.errors import AttemptFailed
from transcoder.plugin import Context
from transcoder.storage.local import LocalStorage


async def save(tmp_path, root, **options):
    (tmp_path / "out").write_text("made")
    context = Context(
        job_id=uuid4(),
        attempt_id=uuid4(),
        payload=None,
        storage=LocalStorage(root),
        use_scratch=lambda: tmp_path,
        relay=None,
        host=None,
        index=None,
        find_published=None,
        save_seconds=0,
        **options,
    )
    return await context.save(tmp_path / "out", "out")


async def test_a_folder_that_cannot_be_written_fails_the_attempt(tmp_path):
    (tmp_path / "jobs").write_text("in the way")
    with pytest.raises(AttemptFailed) as caught:
        await save(tmp_path, tmp_path)
    assert caught.value.code == "save_failed"


async def test_storage_that_is_down_is_waited_for(tmp_path):
    root, tries = tmp_path / "mount", []

    def restore_on_third_try():
        tries.append(root.mkdir() if len(tries) == 2 else None)

    file = await save(tmp_path, root, save_failed=restore_on_third_try)
    assert (root / file.key).read_text() == "made"
