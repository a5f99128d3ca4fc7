"""Segments of one track come from separate runs of FFmpeg, and must fit one init segment."""

import pytest

from tests.support.clips import make_clip, run_ffmpeg
from transcoder.media.codecs.video import X264, VideoEncoding, arguments
from transcoder.media.colour import BT709
from transcoder.media.streams import HdrMetadata, Ratio, Size


@pytest.mark.oldest_ffmpeg
@pytest.mark.parametrize("speed", X264)
def test_parameter_sets_depend_on_neither_threads_nor_length_nor_content(speed):
    encoding = VideoEncoding(
        codec="h264",
        encoder="libx264",
        speed=speed,
        max_bit_rate=500_000,
        keyframe_interval=50,
        segmented=True,
    )
    found = set()
    for picture, frames, threads in (("color", 1, 1), ("testsrc2", 2, 16), ("testsrc2", 50, 2)):
        stream = run_ffmpeg(
            f"-f lavfi -i {picture}=s=320x180:r=25 -frames:v {frames} -pix_fmt yuv420p",
            *arguments(encoding, Size(320, 180), Ratio(25), BT709, HdrMetadata(), threads),
            "-f h264 -",
        )
        units = (unit.rstrip(b"\0") for unit in stream.split(b"\0\0\1")[1:])
        found.add(frozenset(unit for unit in units if unit[0] & 31 in (7, 8)))
    assert [len(sets) for sets in found] == [2]


async def test_a_tiny_rung_has_a_level_that_browsers_accept(transcode, tmp_path):
    clip = make_clip(tmp_path / "in.mp4", 0.2, "128x72", audio=False)
    run = await transcode(clip, outputs=[{"kind": "hls"}])
    assert 'CODECS="avc1.64000b"' in run.file().read_text()
