import signal

import pytest

from tests.support.clips import make_clip
from tests.support.service import is_alive
from tests.support.throttle import slowed_encoder

STALL_SECONDS = 6


@pytest.mark.parametrize(
    ("number", "code"),
    [
        pytest.param(signal.SIGKILL, "encoder_failed", id="killed"),
        pytest.param(signal.SIGSEGV, "encoder_failed", id="crashed"),
        pytest.param(signal.SIGSTOP, "encoder_stalled", id="hung"),
    ],
)
def test_an_ffmpeg_that_dies_or_hangs_costs_one_retry(pool, api, clip, throttle, number, code):
    throttle.slow_down()
    worker = pool.worker(ffmpeg=throttle.path, stall_seconds=STALL_SECONDS)
    job = api.submit(clip)
    encoder = slowed_encoder(worker)
    throttle.release()

    encoder.send_signal(number)

    pool.completes_once(job, retries=1)
    pool.assert_plays(job)
    assert not is_alive(encoder)
    (failed,) = [each for each in api.attempts(job) if each["outcome"] == "failed"]
    assert failed["failureCode"] == code
    assert "libx264" in failed["command"]


def test_an_encode_that_advances_may_outlast_the_watchdog(pool, api, throttle, tmp_path):
    clip = make_clip(tmp_path / "long.mp4", seconds=4 * (STALL_SECONDS + 2), size="64x36", rate=50)
    throttle.slow_down(4)
    worker = pool.worker(ffmpeg=throttle.path, stall_seconds=STALL_SECONDS, chunk_seconds=0)

    job = api.submit(clip)

    slowed_encoder(worker)
    pool.completes_once(job)
