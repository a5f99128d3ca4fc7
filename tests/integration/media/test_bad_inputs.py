"""A file that cannot work ends its job with a code and a sentence, and spends no retry."""

import random
import struct

import pytest

from tests.support.clips import count_frames, make_clip, probe, run_ffmpeg
from tests.support.signals import H264
from transcoder.domain.errors import JobFailed
from transcoder.media.mp4.boxes import box


async def failure(run, clip, **payload):
    with pytest.raises(JobFailed) as caught:
        await run(clip, **payload)
    assert "/" not in caught.value.reason
    return caught.value


def cut(path, share):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    return path


def scramble(path, packets):
    """Overwrite these video packets with noise, leaving the container whole."""
    data, noise = bytearray(path.read_bytes()), random.Random(1)
    for packet in probe(path, "-show_packets", "-select_streams", "v")["packets"][packets]:
        at, size = int(packet["pos"]), int(packet["size"])
        data[at : at + size] = noise.randbytes(size)
    path.write_bytes(data)
    return path


@pytest.mark.parametrize(
    "content",
    [
        b"Dear diary,\n" * 500,
        random.Random(1).randbytes(200_000),
        b"\0" * 5000,
        b"%PDF-1.7\n1 0 obj",
    ],
    ids=["text", "noise", "zeros", "pdf"],
)
async def test_a_file_that_is_not_media_is_unsupported(transcode, tmp_path, content):
    (tmp_path / "in.mp4").write_bytes(content)
    assert (await failure(transcode, tmp_path / "in.mp4")).code == "unsupported_media"


@pytest.mark.parametrize("name", ["in.png", "in.jpg", "in.avif", "in.gif"])
async def test_a_still_image_is_unsupported(transcode, tmp_path, name):
    run_ffmpeg("-f lavfi -i testsrc=s=64x64 -frames:v 1", tmp_path / name)
    assert (await failure(transcode, tmp_path / name)).code == "unsupported_media"


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile '{}'\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n",
    ],
    ids=["concat list", "playlist"],
)
async def test_a_file_that_names_another_is_unsupported(transcode, tmp_path, text):
    (tmp_path / "in.mp4").write_text(text.format(make_clip(tmp_path / "other.ts")))
    assert (await failure(transcode, tmp_path / "in.mp4")).code == "unsupported_media"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("in.mp4", "-movflags +faststart"),
        ("in.mkv", ""),
        ("in.avi", ""),
        ("in.flv", "-c:v flv -c:a aac"),
        ("in.mxf", "-c:v mpeg2video"),
        ("in.wmv", ""),
        ("in.flac", "-vn"),
        ("in.mp3", "-vn"),
        ("in.wav", "-vn"),
    ],
)
async def test_a_cut_file_fails_with_both_lengths_unless_allowed(
    transcode, tmp_path, name, options
):
    clip = cut(make_clip(tmp_path / name, 6, options=options), 0.5)
    error = await failure(transcode, clip)
    assert error.code == "input_truncated"
    assert " s of the 6." in error.reason
    run = await transcode(clip, allowPartial=True)
    assert run.output()["durationSeconds"] == pytest.approx(3, abs=0.8)
    assert run.result["warnings"][0] == error.reason


async def test_a_long_cut_file_is_noticed_from_its_end(transcode, tmp_path):
    clip = cut(make_clip(tmp_path / "in.mp4", 60, "64x64", 5, options="-movflags +faststart"), 0.8)
    assert (await failure(transcode, clip)).code == "input_truncated"


async def test_a_cut_transport_stream_is_whole_as_it_is(transcode, tmp_path):
    run = await transcode(cut(make_clip(tmp_path / "in.ts", 4, options=H264), 0.5))
    assert run.output()["durationSeconds"] == pytest.approx(2, abs=0.4)


@pytest.mark.parametrize("options", ["", H264], ids=["encoded", "fit to copy"])
async def test_a_few_damaged_frames_give_a_warning(transcode, tmp_path, options):
    clip = make_clip(tmp_path / "in.mp4", 2, options=f"{options} -b:v 200k")
    run = await transcode(scramble(clip, slice(10, 12)))
    assert count_frames(run.file()) == 50
    assert any("damaged" in warning for warning in run.result["warnings"])


@pytest.mark.parametrize("packets", [slice(None), slice(10, None), slice(1, 95)])
async def test_a_picture_that_mostly_cannot_be_decoded_is_damaged(transcode, tmp_path, packets):
    clip = scramble(make_clip(tmp_path / "in.mp4", 4, options=f"{H264} -g 5"), packets)
    assert (await failure(transcode, clip)).code == "input_damaged"


async def test_a_codec_without_a_decoder_is_named(transcode, tmp_path):
    clip = make_clip(tmp_path / "in.mov", 1, options="-c:v prores -profile:v 2")
    clip.write_bytes(clip.read_bytes().replace(b"apcn", b"zzzz"))
    error = await failure(transcode, clip)
    assert (error.code, error.reason) == (
        "unsupported_codec",
        "The video codec zzzz cannot be decoded.",
    )


async def test_encrypted_media_is_named(transcode, tmp_path):
    secret = (
        f"-encryption_scheme cenc-aes-ctr -encryption_key {'1' * 32} -encryption_kid {'2' * 32}"
    )
    error = await failure(transcode, make_clip(tmp_path / "in.mp4", 1, options=f"{H264} {secret}"))
    assert (error.code, error.reason) == ("unsupported_codec", "The h264 track is encrypted.")


def with_dolby_vision(path, profile, base_layer):
    """Put a configuration record in place of the sample entry's two optional boxes."""
    options = "-c:v libx265 -preset ultrafast -x265-params log-level=none -pix_fmt yuv420p10le"
    data = make_clip(path, 0.2, audio=False, options=options).read_bytes()
    at = data.index(b"pasp") - 4
    assert data[at + 20 : at + 24] == b"btrt"
    record = struct.pack(">BBHB", 1, 0, profile << 9 | 0b1101, base_layer << 4)
    path.write_bytes(data[:at] + box(b"dvcC", record.ljust(28, b"\0")) + data[at + 36 :])
    return path


async def test_dolby_vision_is_mapped_from_its_base_layer_or_refused(transcode, tmp_path):
    run = await transcode(with_dolby_vision(tmp_path / "8.mp4", 8, base_layer=4))
    assert "Tone-mapped HLG HDR to BT.709." in run.result["corrections"]
    error = await failure(transcode, with_dolby_vision(tmp_path / "5.mp4", 5, base_layer=0))
    assert error.code == "unsupported_codec"
    assert "Dolby Vision profile 5" in error.reason


@pytest.mark.parametrize(
    ("limit", "named"),
    [
        ({"max_pixels": 320 * 180 - 1}, "57,599 pixels"),
        ({"max_duration_seconds": 1}, "the limit is 1 s"),
        ({"max_tracks": 1}, "more than 1 tracks"),
        ({"probe_seconds": 0.001}, "0.001 s to open"),
    ],
)
async def test_each_limit_refuses_by_name_before_any_encode(driver, tmp_path, limit, named):
    limited = driver(**limit)
    error = await failure(limited.run, make_clip(tmp_path / "in.mp4"))
    assert (error.code, limited.last.commands) == ("input_too_large", [])
    assert named in error.reason


async def test_a_picture_above_8k_is_refused_by_default(transcode, tmp_path):
    run_ffmpeg("-f lavfi -i color=s=9000x5000:d=0.08 -c:v mjpeg", tmp_path / "in.mkv")
    assert (await failure(transcode, tmp_path / "in.mkv")).code == "input_too_large"
