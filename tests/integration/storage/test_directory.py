import pytest

from tests.integration.storage.streams import chunks, joined, listed
from transcoder.domain.errors import FileMissing, SetupError, StorageUnavailable
from transcoder.storage.backends import open_storage, storage_directory


async def test_a_directory_that_has_gone_is_an_outage_and_is_not_made_again(tmp_path):
    storage = open_storage(str(tmp_path / "unmounted"))
    for ask in (
        storage.size("a/b"),
        joined(storage.read("a/b")),
        storage.write("a/b", chunks(b"x")),
        listed(storage, ""),
        storage.delete(["a/b"]),
        storage.delete_prefix("a/"),
        storage.free_bytes(),
    ):
        with pytest.raises(StorageUnavailable):
            await ask
    assert list(tmp_path.iterdir()) == []


async def test_a_failed_write_leaves_no_temp_file(tmp_path):
    async def failing():
        yield bytes(2 << 20)
        raise ConnectionResetError

    with pytest.raises(ConnectionResetError):
        await open_storage(str(tmp_path)).write("file", failing())
    assert list(tmp_path.iterdir()) == []


async def test_the_temp_file_of_a_killed_writer_is_unlisted_and_goes_with_its_prefix(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / ".0123.part").write_bytes(b"half")
    storage = open_storage(str(tmp_path))
    assert await listed(storage, "") == []
    await storage.delete_prefix("a/")
    assert list(tmp_path.iterdir()) == []


def test_a_directory_may_be_named_by_path_or_by_url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    folder = tmp_path / "my films #1"
    for name in (str(folder), folder.as_uri(), folder.name, f"~/{folder.name}"):
        assert storage_directory(name) == folder
    assert storage_directory("s3://bucket") is None


@pytest.mark.parametrize(
    "url",
    [
        "ftp://127.0.0.1/media",
        "file://srv/media",
        "s3://",
        "s3://key:hunter2@bucket/prefix",
        "s3://bucket?part_mib=1",
        "http://",
        "http://127.0.0.1:port",
        "http://user:hunter2@127.0.0.1",
    ],
)
def test_a_malformed_storage_url_names_the_setting_and_no_password(url):
    with pytest.raises(SetupError, match="TRANSCODER_STORAGE_URL") as raised:
        open_storage(url)
    assert "hunter2" not in str(raised.value)


async def test_a_folder_is_no_file_and_sorts_by_its_slash(tmp_path):
    storage = open_storage(str(tmp_path))
    keys = ["a-b", "a.b", "a/b", "a0"]
    for key in keys:
        await storage.write(key, chunks(b"x"))
    await storage.delete(["a"])
    assert await listed(storage, "") == keys
    for ask in (storage.size("a"), joined(storage.read("a"))):
        with pytest.raises(FileMissing):
            await ask
