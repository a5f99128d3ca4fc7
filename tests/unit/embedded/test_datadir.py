import os
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from transcoder.domain.errors import SetupError
from transcoder.embedded.datadir import DataDir
from transcoder.embedded.directories import default_cache_dir, default_data_dir

names = st.text(st.characters(codec="utf-8", exclude_characters="/\0"), min_size=1, max_size=60)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(names | st.text("ab ", min_size=30, max_size=40), min_size=1, max_size=4))
def test_any_directory_has_sockets_that_fit_and_urls_that_name_them(parts):
    data = DataDir(Path("/nonexistent", *parts))
    [host] = parse_qs(urlsplit(data.database_url).query)["host"]
    assert host == str(data.short_path / "postgres")
    assert len(f"{host}/.s.PGSQL.5432".encode()) <= 103
    assert unquote(urlsplit(data.redis_url).path) == str(data.redis_socket)


def test_every_spelling_of_a_directory_gives_the_same_urls(tmp_path, monkeypatch):
    real = tmp_path / ("long" * 30)
    real.mkdir()
    (tmp_path / "link").symlink_to(real)
    monkeypatch.chdir(tmp_path)
    assert DataDir(Path("link")).database_url == DataDir(real).database_url
    assert DataDir(real / "other").database_url != DataDir(real).database_url


def test_one_serve_owns_a_directory_at_a_time(tmp_path):
    data = DataDir(tmp_path / "new" / "data")
    assert not data.is_owned()
    with data.own():
        assert DataDir(data.path).is_owned()
        message = f"in use by process {os.getpid()}"
        with pytest.raises(SetupError, match=message), DataDir(data.path).own():
            pass
        assert data.is_owned()
    assert not data.is_owned()
    assert data.path.stat().st_mode & 0o777 == 0o700
    assert not data.storage.exists()


def test_a_directory_that_holds_other_things_keeps_its_permissions(tmp_path):
    (tmp_path / "notes.txt").touch()
    tmp_path.chmod(0o755)
    with DataDir(tmp_path).own():
        assert tmp_path.stat().st_mode & 0o777 == 0o755


def test_a_file_is_no_data_directory(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SetupError, match="--data-dir"), DataDir(tmp_path / "file").own():
        pass


def test_the_link_to_a_long_path_lasts_as_long_as_its_owner(tmp_path):
    data = DataDir(tmp_path / ("long" * 30))
    data.short_path.symlink_to("left by a killed owner")
    with data.own():
        assert data.short_path.resolve() == data.path
    assert not data.short_path.is_symlink()


@pytest.mark.parametrize(("uid", "in_home"), [(0, False), (1000, True)])
def test_only_root_keeps_things_outside_its_home(uid, in_home, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: uid)
    monkeypatch.setattr(os, "getuid", lambda: uid)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    assert default_data_dir().is_relative_to(tmp_path) is in_home
    assert default_cache_dir().is_relative_to(tmp_path) is in_home
