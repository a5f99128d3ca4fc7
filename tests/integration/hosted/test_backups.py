import json

from tests.support.backups import Installation, contents
from tests.support.service import Cluster


def test_a_backup_and_a_restore_go_through_a_pooler_of_transactions(host, tmp_path, small_clip):
    names, port = [host.new_database() for _ in range(2)], host.poolers["transaction"]
    # Under this default, a dump would round its numbers.
    host.sql(f"ALTER DATABASE {names[0]} SET extra_float_digits = -10")
    old_url, new_url = (host.url(name, port) for name in names)
    with Cluster(tmp_path / "old", database_url=old_url) as old:
        api = old.serve()
        api.complete(api.submit(small_clip, jobType="echo"))
        api.stop()
        live = Installation(old_url, old.data.storage)
        live.sql("UPDATE attempts SET cpu_seconds = pi()")
        live.back_up(tmp_path / "backup")

    new = Cluster(tmp_path / "new", database_url=new_url)
    done = new.run("restore", tmp_path / "backup", "--json")

    assert (done.returncode, done.stderr, json.loads(done.stdout)["jobs"]) == (0, "", 1)
    assert new.data.path.stat().st_mode & 0o077 == 0
    assert contents(new.data.storage / "jobs") == contents(old.data.storage / "jobs")
    restored = Installation(new_url, new.data.storage)
    assert restored.sql("SELECT * FROM attempts") == live.sql("SELECT * FROM attempts")
