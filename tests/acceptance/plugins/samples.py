"""The two job types of docs/plugins.md, and two that misbehave on request."""

from typing import Any

import anyio
from msgspec import Struct

from transcoder.plugin import Context, JobFailed, Plan, Step, job_type


class Shout(Struct):
    suffix: str = "!"


@job_type("shout", Shout)
async def shout(context: Context[Shout]):
    """Turns a text file into capitals."""
    try:
        text = (await context.input()).read_text()
    except UnicodeDecodeError:
        raise JobFailed("not_text", "The file is not UTF-8 text.") from None
    context.progress(0.5)
    await context.publish("loud.txt", text.upper() + context.payload.suffix)
    return {"characters": len(text)}


class Squares(Struct):
    count: int


async def square(context: Context[Squares]):
    number = context.params(int)
    await context.publish(f"squares/{number}.txt", str(number**2))
    return number**2


async def total(context: Context[Squares]):
    last = await context.fetch(f"squares/{context.payload.count}.txt")
    await context.publish("last.txt", last)
    return {"total": sum(context.results("square", int)), "note": context.shared(str)}


@job_type("squares", Squares, takes_input=False, steps={"square": square, "total": total})
async def squares(context: Context[Squares]):
    await context.publish("plan.bin", b"\0")
    steps = [Step(kind="square", params=n) for n in range(1, context.payload.count + 1)]
    return Plan([*steps, Step(kind="total", stage=2)], shared="planned once")


class Tree(Struct):
    value: Any = None
    branches: "list[Tree]" = []
    publish_as: str | None = None


@job_type("answer", Tree, takes_input=False)
async def answer(context: Context[Tree]):
    if context.payload.publish_as:
        await context.publish(context.payload.publish_as, "text")
    return context.payload.value


class Stages(Struct):
    stages: list[int]


async def note(context: Context[Stages]):
    await context.publish("note.txt", str(context.params(int)))


async def end(context: Context[Stages]):
    pass


@job_type("notes", Stages, takes_input=False, steps={"note": note, "end": end})
async def notes(context: Context[Stages]):
    steps = [Step(kind="note", stage=stage, params=stage) for stage in context.payload.stages]
    return Plan([*steps, Step(kind="end", stage=9)])


class Tone(Struct):
    wait_for: str


async def tone(context: Context[Tone]):
    await context.ffmpeg("-f", "lavfi", "-i", "sine=d=1", "tone.wav", seconds=1)
    await context.publish("tone.wav", context.scratch / "tone.wav", early=True)
    await context.publish("notes.txt", "not yet")
    context.count(tones=1)
    return (context.scratch / "tone.wav").stat().st_size


async def measure(context: Context[Tone]):
    while not await anyio.Path(context.payload.wait_for).exists():
        await anyio.sleep(0.02)
    context.count(tones=1)
    return {"sizes": context.results("tone", int)}


@job_type("tones", Tone, takes_input=False, steps={"tone": tone, "measure": measure})
async def tones(context: Context[Tone]):
    return Plan([Step(kind="measure", after=("tone",)), Step(kind="tone")])
