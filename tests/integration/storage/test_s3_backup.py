from uuid import uuid4

from tests.support.backups import Installation, contents, empty_database


def test_a_bucket_is_backed_up_and_restored_to_another_prefix(cluster, s3, small_clip, tmp_path):
    api = cluster.serve(storage_url=(url := f"{s3.url}/{uuid4()}"))
    api.complete(api.submit(small_clip, jobType="echo"))
    live = Installation(cluster.data.database_url, url)

    assert [live.back_up(tmp_path / "first").copied_files for _ in range(2)] == [2, 0]
    with empty_database(cluster) as database_url:
        restored = Installation(database_url, f"{s3.url}/{uuid4()}")
        assert restored.restore(tmp_path / "first")[1]
        assert restored.back_up(tmp_path / "second").problems == []

    files = contents(tmp_path / "second/files")
    assert files == contents(tmp_path / "first/files")
    assert list(files.values()) == [small_clip.read_bytes()] * 2
