"""A timestamp that damage has thrown hours off costs its own frames, and nothing else."""

import pytest

from tests.support.clips import probe, run_ffmpeg
from tests.support.signals import H264, beeps, frame_numbers, numbered
from transcoder.media.probe import prober as probing

FRAGMENTS = f"{H264} -g 12 -movflags frag_keyframe+empty_moov"
HOURS = 4 * 3600


def assert_is_whole_but_for_strays(run):
    assert run.output()["durationSeconds"] == pytest.approx(5, abs=0.2)
    assert frame_numbers(run.file()).index(100) == pytest.approx(100, abs=2)
    assert beeps(run.file()) == pytest.approx([2, 4], abs=0.1)
    assert any("timestamps are damaged" in warning for warning in run.result["warnings"])


@pytest.mark.parametrize("box", [2, 3, -1], ids=["picture", "sound", "the last"])
async def test_a_fragment_thrown_far_ahead_is_left_out(transcode, tmp_path, box):
    clip = numbered(tmp_path / "in.mp4", options=FRAGMENTS)
    parts = clip.read_bytes().split(b"tfdt")
    at = box + 1 if box >= 0 else box
    parts[at] = parts[at][:8] + b"\x20" + parts[at][9:]  # The 64-bit time gains 2**29 ticks.
    clip.write_bytes(b"tfdt".join(parts))
    assert float(probe(clip)["format"]["duration"]) > 3600
    assert_is_whole_but_for_strays(await transcode(clip))


@pytest.mark.parametrize(
    "damage",
    [
        f"-bsf:v setts=pts=PTS+eq(N\\,0)*{HOURS}/TB",
        f"-bsf:v setts=pts=PTS+eq(N\\,30)*{HOURS}/TB",
        f"-bsf:a setts=ts=TS+gte(N\\,228)*{HOURS}/TB",
    ],
    ids=["the first frame", "a later frame", "the end of the sound"],
)
async def test_a_broadcasts_packet_thrown_far_ahead_is_left_out(transcode, tmp_path, damage):
    whole = numbered(tmp_path / "whole.ts", options=f"{H264} -c:a aac")
    run_ffmpeg("-i", whole, "-c copy -max_interleave_delta 1", damage, tmp_path / "in.ts")
    assert_is_whole_but_for_strays(await transcode(tmp_path / "in.ts"))


@pytest.mark.parametrize("rate_bits", [0b00, 0b10], ids=["44.1 kHz", "32 kHz"])
@pytest.mark.oldest_ffmpeg
async def test_a_frame_that_names_a_wrong_sample_rate_moves_no_sound(
    transcode, tmp_path, rate_bits
):
    clip = numbered(tmp_path / "in.mp3", options="-vn -b:a 64k")
    data = bytearray(clip.read_bytes())
    at = int(probe(clip, "-show_packets")["packets"][140]["pos"]) + 2
    data[at] = data[at] & 0b1111_0011 | rate_bits << 2
    clip.write_bytes(data)
    assert beeps((await transcode(clip)).file()) == pytest.approx([2, 4], abs=0.1)


@pytest.mark.parametrize("track", "va")
async def test_a_stray_that_sampling_missed_holds_nothing_up(driver, tmp_path, monkeypatch, track):
    monkeypatch.setattr(probing, "_SCAN_BYTES", 0)
    clip = numbered(tmp_path / "in.ts", 40, options=f"{H264} -c:a aac")
    packets = probe(clip, "-show_packets", "-select_streams", track)["packets"]
    middle = next(p for p in packets if "pos" in p and float(p["pts_time"]) > 19.8)
    data = bytearray(clip.read_bytes())
    data[data.index(b"\0\0\1", int(middle["pos"]) + 4) + 9] ^= 0b10  # Its PTS gains 2**30 ticks.
    clip.write_bytes(data)
    run = await driver().run(clip)
    assert frame_numbers(run.file())[510:] == list(range(510, 1000))
    assert beeps(run.file()) == pytest.approx(list(range(2, 40, 2)), abs=0.05)
    assert any("timestamps are damaged" in warning for warning in run.result["warnings"])
