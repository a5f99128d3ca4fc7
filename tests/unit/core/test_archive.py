import asyncio
import io
import zipfile
from datetime import UTC, datetime
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from transcoder.api.http import ranges
from transcoder.api.playback.archive import archive
from transcoder.app.jobs.files import ServedFile
from transcoder.domain.work import StoredFile
from transcoder.storage.local import LocalStorage


async def test_a_zip_goes_past_4_gb_in_small_chunks(tmp_path):
    size = (4 << 30) + 5
    with (tmp_path / "big").open("wb") as sparse:
        sparse.truncate(size)
    files = [ServedFile("big.mp4", "", StoredFile("big", size)), ServedFile("after.txt", "", "é")]
    body = archive(LocalStorage(tmp_path), files, datetime.now(UTC))
    largest = 0

    with (tmp_path / "all.zip").open("wb") as out:
        async for chunk in body.read(0, 2 * size):
            largest = max(largest, len(chunk))
            if chunk == bytes(len(chunk)):  # Keeps the copy sparse too.
                out.seek(len(chunk), 1)
            else:
                out.write(chunk)

    with zipfile.ZipFile(tmp_path / "all.zip") as written:
        assert written.getinfo("big.mp4").file_size == size
        assert written.read("after.txt").decode() == "é"
    assert (tmp_path / "all.zip").stat().st_size == body.size
    assert largest < 2 << 20


@given(st.text(max_size=20), st.integers(0, 60), st.none() | st.integers(0, 60))
def test_text_is_read_by_bytes_whatever_its_chunks(text, start, end):
    async def joined():
        return b"".join([chunk async for chunk in ranges.read(None, text, start, end)])

    with patch.object(ranges, "_TEXT_CHUNK", 3):
        assert asyncio.run(joined()) == text.encode()[start:end]


@given(st.lists(st.integers(0, 400), max_size=6), st.integers(0, 3000), st.integers(1, 3000))
def test_the_length_is_known_beforehand_and_any_range_is_a_slice(sizes, start, count):
    files = [ServedFile(f"{n}/{size}.txt", "", "x" * size) for n, size in enumerate(sizes)]

    async def read(start, end):
        return b"".join([chunk async for chunk in body.read(start, end)])

    # A low limit lets small files exercise every ZIP64 case.
    with patch("zipfile.ZIP64_LIMIT", 200), patch("zipstream.ng.ZIP64_LIMIT", 200):
        body = archive(None, files, datetime.now(UTC))
        whole, part = asyncio.run(read(0, 10**6)), asyncio.run(read(start, start + count))

    assert (len(whole), part) == (body.size, whole[start : start + count])
    assert [entry.file_size for entry in zipfile.ZipFile(io.BytesIO(whole)).infolist()] == sizes
