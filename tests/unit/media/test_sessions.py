import anyio
import pytest

from transcoder.media.ffmpeg.log import Log
from transcoder.media.ffmpeg.run import RunFailed
from transcoder.media.ffmpeg.sessions import EncoderSessions, NoSession


def failing(line):
    async def encode():
        log = Log()
        log.add(line)
        raise RunFailed(log)

    return encode


async def test_chunks_go_in_order_and_a_viewer_goes_before_them():
    sessions, started, gate = EncoderSessions(4, 60), [], anyio.Event()

    async def run(name, rungs, is_urgent=False):
        async def encode():
            started.append(name)
            await gate.wait()

        await sessions.run(["h264_nvenc"] * rungs + ["libx264"], encode, is_urgent=is_urgent)

    async with anyio.create_task_group() as tasks:
        for each in (("first", 2), ("ladder", 4), ("single", 1), ("viewer", 2, True), ("cpu", 0)):
            tasks.start_soon(run, *each)
            await anyio.wait_all_tasks_blocked()
        assert started == ["first", "viewer", "cpu"]
        gate.set()
    assert started[3:] == ["ladder", "single"]


@pytest.mark.parametrize(
    ("status", "error"),
    [("incompatible client key (21)", NoSession), ("unsupported device (2)", RunFailed)],
)
async def test_a_run_that_fails_for_good_gives_its_sessions_back(status, error):
    sessions = EncoderSessions(1, wait_seconds=0.1)
    encode = failing(f"OpenEncodeSessionEx failed: {status}")
    for _ in range(2):
        with pytest.raises(error):
            await sessions.run(["hevc_nvenc"], encode, is_urgent=False)
