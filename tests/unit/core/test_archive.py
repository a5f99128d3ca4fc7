import zipfile
from datetime import UTC, datetime

from transcoder.api.archive import zipped
from transcoder.domain.work import Publication, StoredFile
from transcoder.storage.local import LocalStorage


async def test_a_zip_goes_past_4_gb_in_small_chunks(tmp_path):
    size = (4 << 30) + 5
    with (tmp_path / "big").open("wb") as sparse:
        sparse.truncate(size)
    files = [Publication("big.mp4", "", StoredFile("big", size)), Publication("after.txt", "", "é")]
    largest = 0

    with (tmp_path / "all.zip").open("wb") as out:
        async for chunk in zipped(LocalStorage(tmp_path), files, datetime.now(UTC)):
            largest = max(largest, len(chunk))
            if chunk == bytes(len(chunk)):  # Keeps the copy sparse too.
                out.seek(len(chunk), 1)
            else:
                out.write(chunk)

    with zipfile.ZipFile(tmp_path / "all.zip") as archive:
        assert archive.getinfo("big.mp4").file_size == size
        assert archive.read("after.txt").decode() == "é"
    assert largest < 2 << 20
