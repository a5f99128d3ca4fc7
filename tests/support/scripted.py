"""Job types that test the queue without encoding: one follows a script, one copies its input."""

import os
import signal
from pathlib import Path

import anyio
from msgspec import Struct

from transcoder.domain.errors import AttemptFailed, JobFailed
from transcoder.plugin import Input, Output, Plan, Result, Step, Track, job_type

# Each part is also a segment of this track, so the job is playable once its first part is done.
TRACK = Track(stream="hls", name="parts", kind="audio", position=0, target_duration=1)


class Script(Struct, forbid_unknown_fields=True):
    parts: int = 0  # Plan this many steps, each of which follows the script, and then join them.
    text: str = "done"
    fail_while: str | None = None  # Fail for as long as this file exists.
    wait_for: str | None = None  # Wait, with the output saved, until this file exists.
    begin_after: str | None = None  # The same, before anything is saved.
    refuse: bool = False
    crash: bool = False
    needs: tuple[str, ...] = ()
    part_needs: tuple[str, ...] = ()


async def follow(context, name):
    script = context.payload
    if script.refuse:
        raise JobFailed("refused", "The script said to refuse.")
    if script.crash:
        os.kill(os.getpid(), signal.SIGKILL)
    await _file(script.begin_after, name)
    path = context.scratch / name
    path.write_text(script.text)
    file = await context.save(path, name)
    context.record("follow the script", "all is well")
    if script.fail_while and Path(script.fail_while).exists():
        raise AttemptFailed("scripted", "The script said to fail.")
    context.progress(0.5)
    await _file(script.wait_for, name)
    return file


async def _file(pattern, name):
    while pattern and not Path(pattern.format(name=name)).exists():
        await anyio.sleep(0.02)


async def capabilities():
    return os.environ.get("SCRIPTED_CAPABILITIES", "").split()


async def part(context):
    number = context.params(int)
    file = await follow(context, f"part{number}.txt")
    await context.publish(f"part{number}.txt", file, "text/plain", early=True)
    context.add_segment(TRACK, number, file)
    if number == 0:
        await context.add_init_segment(TRACK, b"init", "mp4a.40.2")
    context.count(partsDone=1)
    return number


async def join(context):
    listing = ",".join(map(str, context.results("part", int)))
    await context.publish("index.txt", listing)
    return Result(outputs=[Output(name="index", kind="text", path="index.txt", bytes=len(listing))])


async def start(context):
    script = context.payload
    if script.parts:
        context.add_track(TRACK, [1] * script.parts)
        context.count(partsDone=0, parts=script.parts)
        steps = [Step(kind="part", params=n, needs=script.part_needs) for n in range(script.parts)]
        return Plan([*steps, Step(kind="join", stage=2, weight=0)])
    file = await context.publish("out.txt", await follow(context, "out.txt"), "text/plain")
    output = Output(name="text", kind="text", path="out.txt", bytes=file.bytes)
    return Result(outputs=[output], details={"attempt": context.attempt_id})


SCRIPTED = job_type(
    "scripted",
    Script,
    takes_input=False,
    steps={"part": part, "join": join},
    needs=lambda script: script.needs,
    capabilities=capabilities,
)(start)


class Echo(Struct, forbid_unknown_fields=True):
    also: tuple[Input, ...] = ()  # Each is published as `also/N`, after its file's name.


async def echo(context):
    copy = await context.save(await context.input(), "copy.bin")
    await context.publish("copy.bin", copy, "application/x-copy")
    for at, each in enumerate(context.payload.also):
        content = await anyio.Path(await context.input(each)).read_bytes()
        await context.publish(f"also/{at}", f"{context.inputs[each].filename}:".encode() + content)
    return Result(outputs=[Output(name="copy", kind="file", path="copy.bin", bytes=copy.bytes)])


ECHO = job_type("echo", Echo)(echo)
