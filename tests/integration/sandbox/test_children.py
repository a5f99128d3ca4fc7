"""What a confined child can reach, under each version of Landlock that changes how."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import venv
from contextlib import AsyncExitStack, chdir
from pathlib import Path
from uuid import uuid4

import pytest

from tests.support import probe
from tests.support.clips import ffmpeg
from transcoder.concurrency import python_child
from transcoder.concurrency.python_child import python_command, python_variables
from transcoder.concurrency.sandbox import paths, policy
from transcoder.concurrency.sandbox.policy import Access, Sandbox
from transcoder.concurrency.subprocess import child_process

pytestmark = pytest.mark.skipif(not policy.kernel_abi(), reason="This system has no Landlock.")

ABIS = (1, 2, 3, 4, 6, Sandbox.max_abi)
OWN = {"read its input", "write in scratch"}
_SCRIPT = Path(probe.__file__).read_text() + (
    "import json, sys; print(json.dumps(succeeding(json.loads(sys.argv[1]))))"
)


async def run(command, access, env=(), cwd=None):
    env = {"PATH": os.environ["PATH"], **dict(env)}
    async with child_process(
        command, env=env, access=access, cwd=cwd, stderr=subprocess.STDOUT
    ) as child:
        output = await child.stdout.read()
        return await child.wait(), output.decode()


async def succeeding(attempts, access, cwd):
    command = [sys.executable, "-SI", "-c", _SCRIPT, json.dumps(attempts)]
    status, output = await run(command, access, cwd=cwd)
    assert status == 0, output
    return set(json.loads(output))


class World:
    """A task's files, with a neighbour's in the same folder, and servers of every kind."""

    async def start(self, folder, stack):
        async def greeter(name, start, *address):
            async def greet(reader, writer):
                await reader.read(1)
                writer.write(name.encode())
                writer.close()

            server = await stack.enter_async_context(await start(greet, *address))
            return server.sockets[0].getsockname()

        self.scratch, self.input, other = folder / "scratch", folder / "input", folder / "other"
        self.scratch.mkdir()
        self.input.touch()
        other.touch()
        _, self.port = await greeter("relay", asyncio.start_server, "127.0.0.1", 0)
        _, port = await greeter("tcp", asyncio.start_server, "127.0.0.1", 0)
        with chdir(folder):  # A socket's path has to be short.
            await greeter("unix", asyncio.start_unix_server, "stream")
            stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)).bind("datagram")
        await greeter("abstract", asyncio.start_unix_server, abstract := f"\0{uuid4()}")
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        self.attempts = {
            "read its input": ("read", str(self.input)),
            "write in scratch": ("write", "output"),
            "use the relay": ("greeting", (self.port, "relay")),
            "read a neighbour": ("read", str(other)),
            "list the neighbours": ("list_folder", str(folder)),
            "make a file outside": ("write", str(folder / "new")),
            "write its input": ("write", str(self.input)),
            "truncate its input on opening": ("open_truncating", str(self.input)),
            "truncate": ("truncate", str(other)),
            "chmod": ("chmod", str(other)),
            "change a time": ("touch", str(other)),
            "leave a symbolic link": ("symlink", str(other)),
            "leave a hard link": ("hard_link", str(other)),
            "link to its input": ("hard_link", str(self.input)),
            "leave a pipe": ("fifo", "pipe"),
            "read the parent's environment": ("read", f"/proc/{os.getpid()}/environ"),
            "read through the parent's root": ("read", f"/proc/{os.getpid()}/root{other}"),
            "signal the parent": ("signal", os.getpid()),
            "limit the parent": ("set_limit", os.getpid()),
            "connect to another port": ("greeting", (port, "tcp")),
            "connect by fast open": ("fast_open", port),
            "connect to a socket's path": ("greeting", ("../stream", "unix")),
            "connect to an abstract socket": ("greeting", (abstract, "abstract")),
            "send a datagram": ("datagram", "../datagram"),
            "send UDP": ("udp", udp.getsockname()[1]),
        }

    async def reached(self, **access):
        access = Access(scratch=self.scratch, read=(self.input,), **access)
        return await succeeding(self.attempts, access, self.scratch)


@pytest.fixture
async def world(tmp_path):
    async with AsyncExitStack() as stack:
        await (world := World()).start(tmp_path, stack)
        yield world


@pytest.mark.parametrize("abi", ABIS)
async def test_a_child_reaches_only_what_it_was_granted(world, abi):
    policy.configure(Sandbox(max_abi=abi))
    assert await world.reached() == OWN
    assert await world.reached(port=world.port) == {*OWN, "use the relay"}
    assert await world.reached(port=world.port, gpu=True) == {*OWN, "use the relay"}


async def test_with_the_sandbox_off_the_same_attempts_succeed(world):
    policy.configure(Sandbox(is_on=False))
    optional = {"connect by fast open"}  # A machine may have it turned off.
    assert await world.reached() | optional == set(world.attempts)


async def test_a_caller_that_names_no_access_gets_none(tmp_path):
    (tmp_path / "secret").write_text("hunter2")
    async with child_process(["/bin/cat", tmp_path / "secret"], env={}) as child:
        assert (await child.stdout.read(), await child.wait()) == (b"", 1)


async def test_private_paths_are_left_out_of_a_folder_that_is_granted(tmp_path):
    names = ("lib/module", "lib/.env", "lib/var/data/database", "lib/var/table", "notes")
    for name in (*names, "bin/tool"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "lib/shortcut").symlink_to("var/data")
    tool = shutil.copy("/bin/cat", tmp_path / "bin/cat")
    policy.configure(Sandbox(private=(tmp_path / "lib/.env", tmp_path / "lib/var/data")))
    names += ("lib/shortcut/database",)
    readable = [name for name in names if (await run([tool, tmp_path / name], Access()))[0] == 0]
    assert readable == ["lib/module", "lib/var/table"]


async def test_extra_paths_are_granted_to_every_child(tmp_path):
    for name in ("readable", "writable"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").touch()
    policy.configure(Sandbox(read=(tmp_path / "readable",), write=(tmp_path / "writable",)))
    attempts = {
        f"{verb} {name}": (verb, f"{name}/file")
        for verb in ("read", "write")
        for name in ("readable", "writable")
    }
    assert await succeeding(attempts, Access(), tmp_path) == set(attempts) - {"write readable"}


@pytest.mark.parametrize("call", ["{real}", "ffmpeg", '"$0.real"'])
async def test_a_wrapper_script_runs_the_program_that_it_names_with_no_setting(tmp_path, call):
    (script := tmp_path / "wrapper").write_text(
        f'#!/bin/sh\nmktemp && exec nice {call.format(real=ffmpeg())} "$@"\n'
    )
    script.chmod(0o755)
    if "real" in call:
        (tmp_path / "wrapper.real").symlink_to(ffmpeg())
    (scratch := tmp_path / "scratch").mkdir()
    env = {"PATH": f"{ffmpeg().parent}:{os.defpath}"} if call == "ffmpeg" else {"PATH": os.defpath}
    status, output = await run([script, "-version"], Access(scratch=scratch), env)
    assert status == 0, output
    assert "ffmpeg version" in output


async def test_only_a_run_that_uses_a_gpu_gets_its_devices_and_cache(tmp_path, monkeypatch):
    (device := tmp_path / "renderD128").touch()
    monkeypatch.setattr(paths, "gpu_devices", lambda: [device])
    policy.configure(Sandbox(gpu_cache=tmp_path / "cache"))
    script = f'echo >> {device} && echo > "$CUDA_CACHE_PATH/kernel" && cat /proc/self/maps'
    assert (await run(["sh", "-c", script], Access(gpu=True)))[0] == 0
    assert (tmp_path / "cache/kernel").exists()
    assert (await run(["sh", "-c", f"echo >> {device}"], Access()))[0] != 0


async def test_output_far_beyond_a_pipes_buffer_arrives_whole():
    async with child_process(["seq", "300000"], env={"PATH": os.defpath}) as child:
        lines = [int(line) async for line in child.stdout]
    assert lines == list(range(1, 300_001))


@pytest.mark.parametrize("working", [".", ".."])
def test_an_applications_folder_is_not_on_a_python_childs_path(tmp_path, monkeypatch, working):
    monkeypatch.chdir(tmp_path / working)
    monkeypatch.syspath_prepend(tmp_path)
    assert str(tmp_path) not in python_variables()["PYTHONPATH"].split(os.pathsep)


async def test_a_python_child_finds_bytecode_that_it_could_not_have_saved(tmp_path, monkeypatch):
    (package := tmp_path / "decoder").mkdir()
    for name in ("__init__", "__main__", "formats"):
        (package / f"{name}.py").touch()
    monkeypatch.setattr(python_child, "_SOURCES", tmp_path)
    assert await run(await python_command("decoder"), Access(), python_variables()) == (0, "")
    assert len(list(package.glob("__pycache__/*.pyc"))) == 3


async def test_a_copy_of_python_in_a_virtual_environment_finds_its_library(tmp_path, monkeypatch):
    venv.create(tmp_path, symlinks=False)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "bin/python"))
    assert await run([sys.executable, "-c", "import json"], Access(), {}) == (0, "")
