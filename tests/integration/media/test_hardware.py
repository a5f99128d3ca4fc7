"""Hardware is found by trial and fails over to software. A wrapper stands in for the device."""

import fcntl
import re
from contextlib import ExitStack
from functools import partial

import anyio
import pytest

from tests.support.service import until
from tests.support.signals import H264, frame_numbers, numbered
from tests.support.wrappers import wrapper
from transcoder.concurrency.task_group import gather

# Lists NVENC and the CUDA scaler, and does their work in software unless told to refuse.
PRETEND = """
import re, subprocess
line = " ".join(args)
open({log!r}, "a").write(line + "\\n")
if args[-1] in ("-encoders", "-filters"):
    print(" V....D h264_nvenc  pretended\\n ... scale_cuda V->V pretended", flush=True)
real_work = "-filter_complex" in args
if any(word in line for word in ({broken!r} if real_work else {absent!r})):
    sys.exit("No device")
line = re.sub(r"-hwaccel cuda .*? cuda |hwdownload,|-preset p. -rc vbr -qmin .. ", "", line)
args = line.replace("scale_cuda", "scale").replace("h264_nvenc", "libx264").split(" ")
"""

# A VAAPI driver that may have only constant QP, which FFmpeg chooses if it is given no bit rate.
VAAPI = """
if args[-1] == "-encoders":
    print(" V....D h264_vaapi  pretended", flush=True)
if "h264_vaapi" in args:
    sys.exit({only_cqp} and "-b:v" in args and "[h264_vaapi @ 0x1] [error] Driver does not support"
        " any RC mode compatible with selected options (supported modes: CQP).")
"""

# A card with a limit on sessions. Each is a lock on a file, which lasts as long as the process.
SESSIONS = """
import fcntl
wanted, held = args.count("h264_nvenc"), []
with open("{folder}/driver", "w") as turn:
    fcntl.flock(turn, fcntl.LOCK_EX)
    for number in range({limit}):
        if len(held) < wanted:
            session = os.open(f"{folder}/session{{number}}", os.O_CREAT | os.O_RDWR)
            try:
                fcntl.flock(session, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            os.set_inheritable(session, True)
            held.append(session)
if len(held) < wanted:
    open("{folder}/refusals", "a").write("refused\\n")
    sys.exit("[h264_nvenc @ 0x1] [warning] OpenEncodeSessionEx failed: {status}: (no details)")
"""
LADDER = [{"kind": "hls", "resolutions": [72, 108, 144]}]


@pytest.fixture
def device(driver, tmp_path):
    def make(absent=(), broken=(), hardware="nvidia"):
        body = PRETEND.format(log=str(tmp_path / "runs"), absent=absent, broken=broken)
        program = tmp_path / "ffmpeg"
        program = program if program.exists() else wrapper(program, body)
        return driver(program=program, hardware=hardware)

    return make


@pytest.fixture
def card(driver, tmp_path):
    def make(limit, status="incompatible client key (21)", **settings):
        body = SESSIONS.format(folder=tmp_path, limit=limit, status=status)
        body += PRETEND.format(log=str(tmp_path / "runs"), absent=("cuda",), broken=())
        return driver(program=wrapper(tmp_path / "ffmpeg", body), hardware="nvidia", **settings)

    return make


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("hardware") / "in.mp4"
    return numbered(path, 1, size="256x144", audio=None, options=H264)


def encoders_of(run):
    return {rung["encoder"] for rung in run.output()["renditions"]}


async def hardware_of(driver):
    return [name for name in await driver.type.capabilities() if name.startswith("hardware:")]


async def test_hardware_is_opt_in(device):
    assert await hardware_of(device(hardware="off")) == []


async def test_a_listed_device_that_does_not_open_is_not_used(device):
    assert await hardware_of(device(absent=("nvenc", "cuda"))) == []


async def test_a_trial_that_passed_is_kept_for_next_time(device, tmp_path):
    assert await hardware_of(device()) == ["hardware:h264_nvenc", "hardware:nvidia-decoding"]
    runs = (tmp_path / "runs").read_text()
    assert len(await hardware_of(device())) == 2
    assert (tmp_path / "runs").read_text() == runs


@pytest.mark.parametrize(
    ("faults", "encoder", "decodes"),
    [
        ({}, "h264_nvenc", True),
        ({"absent": ("nvenc",)}, "libx264", True),
        ({"broken": ("cuda",)}, "h264_nvenc", False),
        ({"broken": ("nvenc", "cuda")}, "libx264", False),
    ],
)
async def test_what_works_is_used_and_the_rest_falls_back(device, clip, faults, encoder, decodes):
    run = await device(**faults).run(clip, outputs=[{"kind": "video", "resolution": 72}])
    assert frame_numbers(run.file()) == list(range(25))
    assert run.output()["video"]["encoder"] == encoder
    encodes = [command for command, _ in run.commands if "-filter_complex" in command]
    assert ("scale_cuda" in encodes[-1]) == decodes


@pytest.mark.parametrize(("only_cqp", "used"), [(False, ["hardware:h264_vaapi"]), (True, [])])
async def test_a_driver_that_cannot_keep_to_a_bit_rate_is_passed_over(
    driver, tmp_path, only_cqp, used
):
    body = VAAPI.format(only_cqp=only_cqp)
    body += "if '-hwaccel' in args: sys.exit(1)"
    vaapi = driver(program=wrapper(tmp_path / "ffmpeg", body), hardware="vaapi")
    assert await hardware_of(vaapi) == used


async def test_nvenc_gets_a_rate_cap_that_ffmpeg_keeps_in_the_trial_and_in_a_job(
    device, clip, tmp_path
):
    await device().run(clip, outputs=LADDER)
    runs = [line for line in (tmp_path / "runs").read_text().splitlines() if "h264_nvenc" in line]
    assert "testsrc2" in runs[0]
    for line in runs:
        caps = re.findall(r"-maxrate (\d+) -bufsize \1 .*? -qmin 25 -b:v \1 ", line)
        assert (len(caps), "-cq" in line) == (line.count("h264_nvenc"), False)


async def test_ladders_take_turns_at_the_sessions(card, clip, tmp_path):
    worker = card(5, nvenc_sessions=5)
    runs = await gather(*[partial(worker.run, clip, outputs=LADDER)] * 3)
    assert [encoders_of(run) for run in runs] == [{"h264_nvenc"}] * 3
    assert not (tmp_path / "refusals").exists()


@pytest.mark.parametrize("status", ["out of memory (10)", "incompatible client key (21)"])
async def test_a_job_waits_for_sessions_that_another_process_holds(card, clip, tmp_path, status):
    worker, refusals = card(3, status), tmp_path / "refusals"
    with ExitStack() as other_process:
        for number in range(3):
            session = other_process.enter_context((tmp_path / f"session{number}").open("w"))
            fcntl.flock(session, fcntl.LOCK_EX)
        assert await hardware_of(worker) == ["hardware:h264_nvenc"]
        refusals.unlink()

        async def end_after_a_refusal():
            while not refusals.exists():
                await anyio.sleep(0.05)
            other_process.close()

        run, _ = await gather(partial(worker.run, clip, outputs=LADDER), end_after_a_refusal)
    assert encoders_of(run) == {"h264_nvenc"}


async def test_a_ladder_with_more_rungs_than_sessions_is_encoded_in_software(card, clip, tmp_path):
    run = await card(2, nvenc_sessions=2).run(clip, outputs=LADDER)
    assert encoders_of(run) == {"libx264"}
    assert not (tmp_path / "refusals").exists()


def test_doctor_and_the_workers_list_show_what_is_in_use(cluster, tmp_path):
    body = PRETEND.format(log=str(tmp_path / "runs"), absent=(), broken=())
    settings = {"ffmpeg": wrapper(tmp_path / "ffmpeg", body), "hardware": "nvidia"}
    service = cluster.serve(**settings)
    until(lambda: any(worker["takingWork"] for worker in service.workers()), "a heartbeat")
    for command in ("doctor", "workers"):
        assert "h264_nvenc, nvidia-decoding" in cluster.run(command, **settings).stdout
