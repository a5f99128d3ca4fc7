"""Real installs through rattler, from a channel of tiny packages that the tests make."""

import asyncio
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.channel import publish
from transcoder.domain.errors import SetupError
from transcoder.embedded.catalogue import Program
from transcoder.embedded.programs import Found, Programs

CATALOGUE = {
    "tool": Program(
        title="Tool",
        command="tool",
        package="tool",
        version_pattern=r"tool (\S+)",
        oldest=(2,),
        companions=("mate",),
    )
}


def script(version):
    return f"#!/bin/sh\necho tool {version}\n"


def write_programs(folder, version, names=("tool", "mate")):
    folder.mkdir(exist_ok=True)
    for name in names:
        (folder / name).write_text(script(version))
        (folder / name).chmod(0o755)
    return folder / names[0]


@pytest.fixture(scope="module")
def channel(tmp_path_factory):
    root = tmp_path_factory.mktemp("channel")
    for version in ("2.5", "3.0"):
        publish(root, "tool", version, dict.fromkeys(("tool", "mate"), script(version)))
    return root.as_uri()


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "a cache"


@pytest.fixture
def programs(cache, channel, tmp_path, monkeypatch):
    """Makes what a new process would have. The PATH is `first` and `second`."""
    monkeypatch.setenv("PATH", f"{tmp_path / 'first'}:{tmp_path / 'second'}")
    defaults = {"catalogue": CATALOGUE, "channel": channel}
    return lambda **options: Programs(cache, **defaults | options)


async def test_the_first_program_that_meets_the_requirements_is_chosen(programs, tmp_path, cache):
    write_programs(tmp_path / "first", "1.9")
    good = write_programs(tmp_path / "second", "2.0")
    assert await programs().find("tool") == Found(good, "2.0")
    assert await programs().get("mate") == good.with_name("mate")
    assert not cache.exists()


async def test_a_program_that_is_wanted_for_its_data_is_never_the_machines(
    programs, tmp_path, cache
):
    write_programs(tmp_path / "first", "2.0")
    assert not (await programs().get("tool")).is_relative_to(cache)
    for_data = programs(catalogue={"tool": replace(CATALOGUE["tool"], is_data=True)})
    assert (await for_data.get("tool")).is_relative_to(cache)


async def test_a_program_without_its_companion_is_skipped(programs, tmp_path):
    write_programs(tmp_path / "first", "2.0", ["tool"])
    assert await programs().find("tool") is None


async def test_a_missing_program_is_installed_once_for_all_who_want_it(programs, cache):
    assert await programs().find("tool") is None
    assert not cache.exists()
    [path] = set(await asyncio.gather(*(programs().get("tool") for _ in range(3))))
    assert subprocess.check_output([path]) == b"tool 3.0\n"
    assert await programs(allow_install=False).find("tool") == Found(path, "3.0")


async def test_another_major_version_is_installed_beside_the_first(programs, tmp_path):
    machines = write_programs(tmp_path / "first", "3.0")
    assert subprocess.check_output([await programs().get("tool", major=2)]) == b"tool 2.5\n"
    assert await programs().get("tool") == machines


async def test_an_unfinished_install_is_not_used_and_is_done_again(programs):
    path = await programs().get("tool")
    (path.parents[1] / ".complete").unlink()
    path.write_text(script("2.0-half"))
    assert await programs().find("tool") is None
    assert subprocess.check_output([await programs().get("tool")]) == b"tool 3.0\n"


async def test_every_user_can_run_an_install_whatever_the_umask(programs, cache):
    umask = os.umask(0o077)
    try:
        path = await programs().get("tool")
    finally:
        os.umask(umask)
    for step in (path, *path.parents):
        assert not step.is_relative_to(cache) or step.stat().st_mode & 0o005 == 0o005


async def test_installing_can_be_forbidden(programs, cache):
    with pytest.raises(SetupError, match="TRANSCODER_AUTO_INSTALL"):
        await programs(allow_install=False).ensure("tool")
    assert not cache.exists()


async def test_a_failed_install_says_why_in_one_line(programs, tmp_path):
    with pytest.raises(SetupError, match=r"^Tool could not be installed from .*yourself\.$"):
        await programs(channel=(tmp_path / "no-channel").as_uri()).get("tool")


async def test_a_cache_that_cannot_be_made_names_its_setting(programs, cache):
    cache.touch()
    with pytest.raises(SetupError, match="TRANSCODER_CACHE_DIR"):
        await programs().get("tool")


async def test_a_setting_wins_and_brings_the_companion_beside_it(programs, tmp_path):
    write_programs(tmp_path / "first", "3.0")
    old = write_programs(tmp_path / "own", "1.0")
    chosen = programs(overrides={"tool": old})
    assert await chosen.find("tool") == Found(old, "1.0")
    assert await chosen.get("mate") == old.with_name("mate")


async def test_a_lone_wrapper_gets_the_machines_companion(programs, tmp_path):
    machines = write_programs(tmp_path / "first", "3.0")
    wrapper = write_programs(tmp_path / "second", "", ["wrapper"])
    chosen = programs(overrides={"tool": Path("wrapper")})
    assert await chosen.get("tool") == wrapper
    assert await chosen.get("mate") == machines.with_name("mate")


async def test_a_setting_that_names_no_program_is_refused(programs, tmp_path):
    write_programs(tmp_path / "first", "3.0")
    for wrong in (tmp_path / "absent", tmp_path):
        with pytest.raises(SetupError, match="TRANSCODER_TOOL names"):
            await programs(overrides={"tool": wrong}).get("tool")
