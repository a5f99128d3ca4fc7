"""Hardware is found by trial and fails over to software. A wrapper stands in for the device."""

import pytest

from tests.support.service import until
from tests.support.signals import H264, frame_numbers, numbered
from tests.support.wrappers import wrapper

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
line = re.sub(r"-hwaccel cuda .*? cuda |hwdownload,|-preset p. -rc vbr .*? -b:v 0 ", "", line)
args = line.replace("scale_cuda", "scale").replace("h264_nvenc", "libx264").split(" ")
"""


@pytest.fixture
def device(driver, tmp_path):
    def make(absent=(), broken=(), hardware="nvidia"):
        body = PRETEND.format(log=str(tmp_path / "runs"), absent=absent, broken=broken)
        program = tmp_path / "ffmpeg"
        program = program if program.exists() else wrapper(program, body)
        return driver(program=program, hardware=hardware)

    return make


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
async def test_what_works_is_used_and_the_rest_falls_back(
    device, tmp_path, faults, encoder, decodes
):
    clip = numbered(tmp_path / "in.mp4", 1, size="256x144", audio=None, options=H264)
    run = await device(**faults).run(clip, outputs=[{"kind": "video", "resolution": 72}])
    assert frame_numbers(run.file()) == list(range(25))
    assert run.output()["video"]["encoder"] == encoder
    encodes = [command for command, _ in run.commands if "-filter_complex" in command]
    assert ("scale_cuda" in encodes[-1]) == decodes


def test_doctor_and_the_workers_list_show_what_is_in_use(cluster, tmp_path):
    body = PRETEND.format(log=str(tmp_path / "runs"), absent=(), broken=())
    settings = {"ffmpeg": wrapper(tmp_path / "ffmpeg", body), "hardware": "nvidia"}
    service = cluster.serve(**settings)
    until(lambda: any(worker["takingWork"] for worker in service.workers()), "a heartbeat")
    for command in ("doctor", "workers"):
        assert "h264_nvenc, nvidia-decoding" in cluster.run(command, **settings).stdout
