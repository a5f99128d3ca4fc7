"""macOS's full flush, with its system call replaced, since other systems lack it."""

import errno
import fcntl
import os

import pytest

from transcoder.domain.errors import StorageUnavailable
from transcoder.storage.local import LocalStorage


@pytest.fixture
def put(tmp_path, monkeypatch):
    """Stores a file, and returns the calls that flushed it and its folder."""

    async def put(failure=None):
        calls = []

        def full_fsync(descriptor, command):
            calls.append(command)
            if failure:
                raise OSError(failure, os.strerror(failure))

        (tmp_path / "made").write_text("made")
        with monkeypatch.context() as patch:
            patch.setattr(fcntl, "F_FULLFSYNC", "full", raising=False)
            patch.setattr(fcntl, "fcntl", full_fsync)
            patch.setattr(os, "fsync", lambda descriptor: calls.append("plain"))
            await LocalStorage(tmp_path).put("stored", tmp_path / "made")
        return calls

    return put


async def test_a_stored_file_and_its_folder_get_a_full_flush(put):
    assert await put() == ["full", "full"]


async def test_a_file_system_with_no_full_flush_gets_a_plain_one(put):
    assert await put(errno.ENOTSUP) == ["full", "plain", "full", "plain"]


async def test_a_full_flush_that_fails_is_a_failed_write(put):
    with pytest.raises(StorageUnavailable):
        await put(errno.EIO)
