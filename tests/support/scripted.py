"""Job types that test the queue without encoding: one follows a script, one copies its input."""

import os
import signal
from pathlib import Path

import anyio
from msgspec import Struct

from transcoder.app.jobtype import JobType
from transcoder.domain.errors import AttemptFailed, JobFailed
from transcoder.domain.work import Output, Part, Plan, Preview, Publication, Result, Step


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
    return Publication(name, "text/plain", file)


async def _file(pattern, name):
    while pattern and not Path(pattern.format(name=name)).exists():
        await anyio.sleep(0.02)


async def start(context):
    script = context.payload
    if script.parts:
        steps = [Step(kind="part", params=n, needs=script.part_needs) for n in range(script.parts)]
        return Plan([*steps, Step(kind="join", stage=2, weight=0)], shared=script.parts)
    file = await follow(context, "out.txt")
    output = Output(name="text", kind="text", path=file.path, bytes=file.content.bytes)
    return Result(outputs=[output], files=[file], details={"attempt": context.attempt_id})


async def part(context):
    number = context.params(int)
    return Part(number, [await follow(context, f"part{number}.txt")])


async def join(context):
    listing = ",".join(map(str, context.records.parts("part", int)))
    output = Output(name="index", kind="text", path="index.txt", bytes=len(listing))
    return Result(outputs=[output], files=[Publication("index.txt", "text/plain", listing)])


def preview(records):
    done = records.parts("part", int)
    return Preview(
        files=[Publication("index.txt", "text/plain", ",".join(map(str, done)))],
        playback_path="index.txt" if 0 in done else None,
        counters={"partsDone": len(done), "parts": records.plan(int)},
    )


async def capabilities():
    return os.environ.get("SCRIPTED_CAPABILITIES", "").split()


SCRIPTED = JobType(
    name="scripted",
    payload=Script,
    takes_input=False,
    start=start,
    steps={"part": part, "join": join},
    preview=preview,
    needs=lambda script: script.needs,
    capabilities=capabilities,
)


class Nothing(Struct, forbid_unknown_fields=True):
    pass


async def echo(context):
    copy = await context.save(await context.fetch(context.input), "copy.bin")
    output = Output(name="copy", kind="file", path="copy.bin", bytes=copy.bytes)
    return Result(outputs=[output], files=[Publication("copy.bin", "application/x-copy", copy)])


ECHO = JobType(name="echo", payload=Nothing, start=echo)
