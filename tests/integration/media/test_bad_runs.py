"""A sound file and a run that goes wrong: nothing is published, and the file is not blamed."""

import os
import shlex
from pathlib import Path

import anyio
import pytest

from tests.support.clips import count_frames, make_clip
from tests.support.wrappers import wrapper
from transcoder.concurrency.sandbox.policy import Access
from transcoder.concurrency.subprocess import child_process
from transcoder.domain.errors import AttemptFailed

STOP_EARLY = "args[-1:-1] = ['-t', '1']"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return make_clip(tmp_path_factory.mktemp("clip") / "in.mkv", 4)


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (f"if 'libx264' in args: {STOP_EARLY}", "output_invalid"),
        (f"if 'aac' in args: {STOP_EARLY}", "output_invalid"),
        (f"if 'copy' in args: {STOP_EARLY}", "output_invalid"),
        (f"if '-i' in args: {STOP_EARLY}", "output_invalid"),
        ("if '-i' in args: sys.exit(0)", "output_invalid"),
        ("if '-i' in args: sys.exit('Out of luck')", "encoder_failed"),
        ("if '-i' in args: os.kill(0, signal.SIGSEGV)", "encoder_failed"),
        ("if '-i' in args: os.kill(0, signal.SIGKILL)", "encoder_failed"),
    ],
)
async def test_a_bad_run_fails_the_attempt_not_the_job(driver, tmp_path, clip, body, code):
    with pytest.raises(AttemptFailed) as caught:
        await driver(program=wrapper(tmp_path / "ffmpeg", body)).run(clip)
    assert caught.value.code == code


async def test_a_run_that_talks_without_advancing_is_ended(driver, tmp_path, clip):
    body = "while 'libx264' in args: print('frame=1', flush=True); time.sleep(0.05)"
    with pytest.raises(AttemptFailed) as caught:
        await driver(program=wrapper(tmp_path / "ffmpeg", body), stall_seconds=2).run(clip)
    assert caught.value.code == "encoder_stalled"


async def test_a_slow_run_that_advances_is_left_alone(driver, tmp_path, clip):
    body = (
        "for n in range(20 * ('libx264' in args)): print(f'frame={n}', flush=True); time.sleep(0.2)"
    )
    slow = driver(program=wrapper(tmp_path / "ffmpeg", body), stall_seconds=3)
    run = await slow.run(clip)
    assert count_frames(run.file()) == 100
    reported = run.progress[run.tasks.index("chunk")]
    assert reported == sorted(reported)
    assert len(set(reported)) > 10


async def test_ffmpeg_sees_none_of_our_secrets(driver, tmp_path, clip, monkeypatch):
    monkeypatch.setenv("TRANSCODER_API_KEY", "hunter2")
    body = "print(*os.environ, sep='\\n', file=sys.stderr)"
    run = await driver(program=wrapper(tmp_path / "ffmpeg", body)).run(clip)
    command, log = [each for each in run.commands if "-filter_complex" in each[0]][-1]
    assert "libx264" in shlex.split(command)
    assert "PATH" in log.split()
    assert "TRANSCODER" not in log


async def test_a_child_gives_way_to_the_service_though_it_has_its_own_session():
    script = "while grep -sv 'nice 7' /proc/self/autogroup || [ $(nice) != 7 ]; do sleep 0.01; done"
    access = Access(read=(Path("/proc"),))
    with anyio.fail_after(60):
        async with child_process(
            ["sh", "-c", script], env=os.environ, access=access, niceness=7
        ) as process:
            await process.stdout.read()
            assert await process.wait() == 0


async def test_ffmpeg_gets_a_memory_limit_and_no_secrets(driver, tmp_path, clip, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    seen = "resource.getrlimit(resource.RLIMIT_DATA)[0], 'hunter2' in str(os.environ)"
    body = f"import resource; print({seen}, file=open('{tmp_path}/seen', 'a'), flush=True)"
    await driver(program=wrapper(tmp_path / "ffmpeg", body), ffmpeg_memory_bytes=2**32).run(clip)
    assert set((tmp_path / "seen").read_text().splitlines()) == {f"{2**32} False"}
