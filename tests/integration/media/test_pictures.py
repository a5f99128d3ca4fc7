"""Whatever the picture is stored as, it comes out upright, square, progressive and true."""

import struct

import pytest

from tests.support.clips import count_frames, make_clip, probe, run_ffmpeg, stream
from tests.support.signals import H264, colours

RED, GREEN, BLUE, WHITE = (200, 30, 30), (30, 200, 30), (30, 30, 200), (220, 220, 220)
TO_709 = "scale=out_color_matrix=bt709,format=yuv420p"


def painted(path, cells, columns, options, size="128x72", pixels="rgb24", filters="null"):
    """Two frames of flat cells, listed row by row."""
    frame = b"".join(bytes(cell) for cell in cells)
    run_ffmpeg(
        f"-f rawvideo -pixel_format {pixels} -video_size {columns}x{len(cells) // columns} -i -",
        f"-vf scale={size}:flags=neighbor,setsar=1,{filters}",
        options,
        path,
        stdin=2 * frame,
    )
    return path


def close(found, wanted, within=12):
    pairs = zip(found, wanted, strict=True)
    return all(abs(a - b) <= within for x, y in pairs for a, b in zip(x, y, strict=True))


def size_of(run):
    video = stream(run.file(), "video")
    return video["width"], video["height"]


async def test_the_default_output_is_one_plain_h264_and_one_aac_track(transcode, tmp_path):
    tags = "-metadata location=+48.85+002.35/ -metadata make=Snapper"
    clip = make_clip(tmp_path / "in.mov", 0.4, "1920x1080", options=tags)
    assert b"Snapper" in clip.read_bytes()
    run = await transcode(clip)
    report = probe(run.file())
    video, audio = report["streams"]
    assert (video["codec_name"], video["pix_fmt"]) == ("h264", "yuv420p")
    assert (video["width"], video["height"], video["sample_aspect_ratio"]) == (1280, 720, "1:1")
    assert (video["color_space"], video["color_range"]) == ("bt709", "tv")
    assert (audio["codec_name"], audio["profile"], audio["sample_rate"]) == ("aac", "LC", "48000")
    assert float(video["start_time"]) == float(audio["start_time"]) == 0
    assert b"moov" in run.file().read_bytes()[:64]
    assert b"48.85" not in run.file().read_bytes()
    assert b"Snapper" not in run.file().read_bytes()
    assert not any("location" in tag for tag in report["format"]["tags"])
    assert "Removed location and device tags." in run.result["corrections"]
    assert run.result["source"]["video"]["codec"] == "mpeg4"
    assert run.output()["checks"] == ["streams", "size", "frames", "duration", "decodes"]


@pytest.mark.parametrize(
    ("size", "options", "wanted"),
    [
        ("720x576", "-vf setsar=16/15", (768, 576)),
        ("1440x1080", "-vf setsar=4/3", (1280, 720)),
        ("161x121", "-c:v ffv1 -pix_fmt yuv444p", (160, 120)),
        ("1080x1920", "", (720, 1280)),
        ("2000x500", "", (1280, 320)),
    ],
)
async def test_the_picture_fits_and_keeps_its_shape(transcode, tmp_path, size, options, wanted):
    clip = make_clip(
        tmp_path / "in.mkv", 0.12, size, audio=False, options=options, picture="testsrc"
    )
    run = await transcode(clip)
    assert size_of(run) == wanted
    assert stream(run.file(), "audio") is None


@pytest.mark.parametrize(
    ("matrix", "wanted"),
    [
        ((0, 1, -1, 0), [BLUE, RED, WHITE, GREEN]),
        ((-1, 0, 0, -1), [WHITE, BLUE, GREEN, RED]),
        ((0, -1, 1, 0), [GREEN, WHITE, RED, BLUE]),
        ((-1, 0, 0, 1), [GREEN, RED, WHITE, BLUE]),
        ((1, 0, 0, -1), [BLUE, WHITE, RED, GREEN]),
        ((0, 1, 1, 0), [RED, BLUE, GREEN, WHITE]),
        ((0, -1, -1, 0), [WHITE, GREEN, BLUE, RED]),
    ],
)
async def test_rotation_and_mirroring_go_into_the_pixels(transcode, tmp_path, matrix, wanted):
    clip = painted(tmp_path / "in.mp4", [RED, GREEN, BLUE, WHITE], 2, H264)
    data = bytearray(clip.read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a, b, 0, c, d)
    clip.write_bytes(data)
    run = await transcode(clip, outputs=[{"kind": "video"}, {"kind": "preview", "format": "mp4"}])
    assert size_of(run) == ((72, 128) if b else (128, 72))
    assert "side_data_list" not in stream(run.file(), "video")
    assert all(close(colours(run.file(name), 2, 2), wanted) for name in ("video", "preview"))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("in.ts", "-c:v mpeg2video -q:v 2 -flags +ildct+ilme"),
        ("in.mp4", f"{H264} -flags +ildct+ilme"),
        ("in.mov", "-c:v v210"),
    ],
)
async def test_interlaced_video_has_no_combing(transcode, tmp_path, name, options):
    run_ffmpeg(
        "-f lavfi -i color=black:s=192x96:r=50:d=0.4 -f lavfi -i color=white:s=24x96:r=50:d=0.4",
        "-filter_complex overlay=x=t*400,interlace=lowpass=0,setfield=tff -field_order tt",
        options,
        tmp_path / name,
    )
    run = await transcode(tmp_path / name)
    pixels = run_ffmpeg("-i", run.file(), "-pix_fmt gray -f rawvideo -")
    rows = [pixels[192 * (5 * 96 + row) :][:192] for row in (48, 49)]
    assert max(rows[0]) > 200
    assert sum(abs(a - b) > 60 for a, b in zip(*rows, strict=True)) <= 2
    assert (count_frames(run.file()), stream(run.file(), "video")["field_order"]) == (
        10,
        "progressive",
    )


@pytest.mark.parametrize(
    ("name", "options"), [("in.mov", "-c:v png"), ("in.webm", "-c:v libvpx-vp9 -pix_fmt yuva420p")]
)
async def test_alpha_is_flattened_onto_black(transcode, tmp_path, name, options):
    cells = [(*WHITE, 255), (*WHITE, 128), (*WHITE, 0)]
    run = await transcode(painted(tmp_path / name, cells, 3, options, "144x72", "rgba"))
    assert close(colours(run.file(), 3), [WHITE, (110, 110, 110), (0, 0, 0)])


@pytest.mark.parametrize(
    ("filters", "options"),
    [
        ("scale=out_range=pc,format=yuvj420p", "-c:v mjpeg -q:v 2"),
        ("scale=out_color_matrix=bt601", H264),
        (f"{TO_709},setparams=colorspace=bt709", f"{H264} -colorspace bt709"),
        (
            "scale=out_color_matrix=bt2020,format=yuv422p10le,setparams=colorspace=bt2020nc",
            "-c:v ffv1 -colorspace bt2020nc",
        ),
        ("null", "-c:v png"),
    ],
    ids=["full range", "untagged", "bt709", "bt2020 in 10 bits", "rgb"],
)
async def test_colours_look_the_same_and_are_tagged(transcode, tmp_path, filters, options):
    cells = [RED, GREEN, BLUE, WHITE]
    run = await transcode(painted(tmp_path / "in.mkv", cells, 4, options, filters=filters))
    video = stream(run.file(), "video")
    assert (video["pix_fmt"], video["color_range"]) == ("yuv420p", "tv")
    assert {"color_space", "color_primaries", "color_transfer"} <= video.keys()
    assert close(colours(run.file(), 4), cells, within=6)


# Reference white, 18% grey, BT.709's red and a highlight, as each system signals them.
HDR_BARS = {
    "smpte2084": [(0.58,) * 3, (0.41,) * 3, (0.533, 0.327, 0.22), (0.72,) * 3],
    "arib-std-b67": [(0.75,) * 3, (0.436,) * 3, (0.70, 0.27, 0.13), (0.95,) * 3],
}
MASTERING = "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(40000000,1)"


def hdr_bars(path, transfer, metadata=""):
    cells = [[round(255 * value) for value in bar] for bar in HDR_BARS[transfer]]
    tags = f"setparams=colorspace=bt2020nc:color_primaries=bt2020:color_trc={transfer}"
    options = f"-c:v libx265 -preset ultrafast -x265-params log-level=none:{metadata or 'qp=10'}"
    options += f" -colorspace bt2020nc -color_primaries bt2020 -color_trc {transfer}"
    filters = f"scale=out_color_matrix=bt2020,format=yuv420p10le,{tags}"
    return painted(path, cells, 4, options, filters=filters)


@pytest.mark.parametrize(
    ("transfer", "metadata"), [("smpte2084", ""), ("smpte2084", MASTERING), ("arib-std-b67", "")]
)
async def test_hdr_is_neither_dim_nor_washed_out(transcode, tmp_path, transfer, metadata):
    run = await transcode(hdr_bars(tmp_path / "in.mp4", transfer, metadata))
    white, grey, red, highlight = colours(run.file(), 4)
    assert 200 <= min(white) <= max(white) <= 235
    assert 110 <= grey[1] <= 140
    assert red[0] > 180
    assert max(red[1:]) < 0.3 * red[0]
    assert white[1] + 10 < highlight[1] < 255
    report = probe(run.file(), "-show_frames")
    assert report["streams"][0]["color_transfer"] == "bt709"
    assert "Mastering" not in str(report)


@pytest.mark.parametrize("codec", ["hevc", "av1"])
async def test_hdr_is_kept_on_request(transcode, tmp_path, codec):
    clip = hdr_bars(tmp_path / "in.mp4", "smpte2084", MASTERING)
    run = await transcode(clip, outputs=[{"kind": "video", "codec": codec, "keepHdr": True}])
    report = probe(run.file(), "-show_frames")
    video = report["streams"][0]
    assert (video["pix_fmt"], video["color_transfer"]) == ("yuv420p10le", "smpte2084")
    assert "Mastering" in str(report)
    assert close(colours(run.file(), 4), colours(clip, 4), within=6)
    assert run.output()["video"]["hdr"] == "pq"


def resizing(path, *parts):
    """One stream, made of parts of (size, seconds) that were encoded apart."""
    data = b"".join(
        run_ffmpeg(f"-f lavfi -i color=white:s={size}:d={seconds} {H264} -bf 0 -f h264 -")
        for size, seconds in parts
    )
    run_ffmpeg("-r 25 -f h264 -i - -c copy", path, stdin=data)
    return path


@pytest.mark.parametrize("name", ["in.mkv", "in.mp4"])
async def test_a_changing_size_is_taken_from_the_large_part(transcode, tmp_path, name):
    clip = resizing(tmp_path / name, ("160x90", 0.4), ("640x360", 0.4), ("320x180", 2))
    run = await transcode(clip)
    frames = probe(run.file(), "-show_frames")["frames"]
    assert [(frame["width"], frame["height"]) for frame in frames] == [(640, 360)] * 70


async def test_a_part_of_another_shape_is_boxed_not_stretched(transcode, tmp_path):
    run = await transcode(resizing(tmp_path / "in.mkv", ("320x180", 1), ("90x160", 1)))
    assert size_of(run) == (320, 180)
    assert close(colours(run.file(), 3, at=0.5), [(255, 255, 255)] * 3)
    assert close(colours(run.file(), 3, at=1.5), [(0, 0, 0), (255, 255, 255), (0, 0, 0)])


async def test_a_long_file_that_changes_size_in_the_middle_is_not_copied(transcode, tmp_path):
    run = await transcode(resizing(tmp_path / "in.mp4", ("64x36", 8), ("128x72", 2), ("64x36", 8)))
    assert {frame["width"] for frame in probe(run.file(), "-show_frames")["frames"]} == {128}
