"""Jobs whose programs need more than an input that follows `-i`."""

from pathlib import Path

import psutil
import pytest
from loguru import logger
from msgspec import Struct

from tests.integration.ocr.documents import CARD, Writer
from tests.integration.ocr.driver import Driver as OcrDriver
from tests.support.clips import count_frames, ffmpeg
from tests.support.driver import Driver, JobDriver
from tests.support.wrappers import wrapper
from transcoder.concurrency.sandbox import paths, policy
from transcoder.concurrency.sandbox.policy import Sandbox
from transcoder.jobtypes.ocr import reader_pool
from transcoder.jobtypes.transcode import toolchain
from transcoder.media.ffmpeg.run import RunFailed
from transcoder.plugin import Result, job_type
from transcoder.storage.local import LocalStorage

pytestmark = pytest.mark.skipif(not policy.kernel_abi(), reason="This system has no Landlock.")


class Remote(LocalStorage):
    async def local_path(self, key):
        return None


class Twice(Struct):
    second: str | None = None


@job_type("twice", Twice)
async def twice(context):
    first = await context.locate(context.input_file)
    second = context.payload.second or await context.input()
    (context.scratch / "list").write_text(f"file '{first}'\nfile '{second}'\n")
    await context.ffmpeg(
        *("-f", "concat", "-safe", "0", "-protocol_whitelist", "file,http,tcp", "-i", "list"),
        *("-xerror", "-an", "-c:v", "copy", "twice.mkv"),
    )
    await context.publish("twice.mkv", context.scratch / "twice.mkv")
    return Result(details={})


def plug_in(root, storage=None):
    async def program(name):
        return ffmpeg().with_name(name)

    return JobDriver(root, lambda host: twice, program, storage=storage)


@pytest.mark.parametrize("storage", [LocalStorage, Remote])
async def test_a_plug_ins_ffmpeg_reads_what_its_task_was_given(tmp_path, small_clip, storage):
    run = await plug_in(tmp_path, storage).run(small_clip)
    assert count_frames(run.folder / "twice.mkv") == 2 * count_frames(small_clip)


async def test_a_plug_ins_ffmpeg_reads_nothing_else(tmp_path, small_clip):
    with pytest.raises(RunFailed) as caught:
        await plug_in(tmp_path).run(small_clip, second=str(small_clip))
    assert "Permission denied" in str(caught.value.log)


@pytest.mark.oldest_ffmpeg
async def test_a_remote_input_is_read_where_landlock_cannot_limit_tcp(tmp_path, small_clip):
    policy.configure(Sandbox(max_abi=2))
    run = await Driver(tmp_path, storage=Remote).run(small_clip)
    assert "http://127.0.0.1" in str(run.commands)
    assert count_frames(run.file()) == count_frames(small_clip)


async def hardware_behind(tmp_path, driver_code):
    """What a worker offers with a pretended NVENC, which runs this code whenever it is opened."""
    (folder := tmp_path / "wrapper").mkdir()
    body = f"""
if args[-1] == "-encoders": print(" V....D h264_nvenc  pretended", flush=True)
if "cuda" in args or "h264_nvenc" in args: {driver_code}; sys.exit("cuda" in args)
"""
    driver = Driver(tmp_path, program=wrapper(folder / "ffmpeg", body), hardware="nvidia")
    return [name for name in await driver.type.capabilities() if name.startswith("hardware:")]


async def test_a_device_that_the_driver_creates_on_first_use_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr(toolchain, "_NVIDIA_DRIVER", tmp_path)
    monkeypatch.setattr(toolchain, "_NVIDIA_MEMORY", device := tmp_path / "uvm")
    monkeypatch.setattr(paths, "gpu_devices", lambda: [device])
    assert await hardware_behind(tmp_path, f"open('{device}', 'a')") == ["hardware:h264_nvenc"]


async def test_hardware_that_works_only_unconfined_is_left_and_named(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "gpu_devices", lambda: [Path("/dev/null")])
    (firmware := tmp_path / "firmware").touch()
    sink = logger.add((lines := []).append)
    try:
        assert await hardware_behind(tmp_path, f"open('{firmware}')") == []
    finally:
        logger.remove(sink)
    assert "TRANSCODER_SANDBOX_READ_PATHS" in "".join(lines)


async def test_two_jobs_of_one_document_never_share_a_reader(tmp_path, monkeypatch):
    document = Writer(tmp_path / "one.pdf", CARD).text("The harbour").save().path
    monkeypatch.setattr(reader_pool, "_IDLE_SECONDS", 600)
    driver = OcrDriver(tmp_path, None)
    stored = await driver.store(document)

    async def store(path):
        return stored

    driver.store = store
    for _ in range(2):
        assert (await driver.run(document)).contents == ["The harbour"]
    assert len(readers_in(driver.root)) == 2


def readers_in(folder):
    children = psutil.Process().children()
    return [child for child in children if Path(child.cwd()).parent == folder]
