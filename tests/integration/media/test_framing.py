"""`crop`, `aspect` and `fit` show the part of the upright picture that was asked for."""

import io

import pytest
from PIL import Image

from tests.support import hls
from tests.support.clips import run_ffmpeg, stream
from tests.support.signals import H264, colours, frame_numbers, numbered
from transcoder.domain.errors import JobFailed
from transcoder.media.probe import bars

pytestmark = pytest.mark.oldest_ffmpeg

BLACK = (0, 0, 0)
CELLS = [(40 + 80 * x, 40 + 80 * y, 120) for y in range(3) for x in range(3)]
LETTERBOX = "pad=320:240:0:30"


def near(*wanted):
    return [pytest.approx(colour, abs=14) for colour in wanted]


def grid(folder, filters="null", rotation=0):
    """Nine cells in a 288x162 picture, stored as `filters` leave it."""
    image = io.BytesIO()
    Image.frombytes("RGB", (3, 3), bytes(sum(CELLS, ()))).save(image, "PNG")
    paint = f"scale=288:162:flags=neighbor,setsar=1,{filters},format=yuv420p,loop=9:1"
    run_ffmpeg(f"-i - -vf {paint}", H264, path := folder / "grid.mp4", stdin=image.getvalue())
    if rotation:  # The track's matrix is written here, since FFmpeg's option for it has changed.
        cos, sin = {90: (0, 1), 180: (-1, 0), 270: (0, -1)}[rotation]
        data = bytearray(path.read_bytes())
        at = data.index(b"tkhd") + 44
        matrix = (cos, sin, 0, -sin, cos)
        data[at : at + 20] = b"".join((n << 16).to_bytes(4, signed=True) for n in matrix)
        path.write_bytes(data)
    return path


def size_of(path):
    video = stream(path, "video")
    return video["width"], video["height"]


@pytest.mark.parametrize(
    ("filters", "rotation"),
    [
        ("null", 0),
        ("transpose=cclock", 90),
        ("hflip,vflip", 180),
        ("transpose=clock", 270),
        ("scale=144:162:flags=neighbor,setsar=2", 0),
    ],
)
async def test_a_crop_is_in_upright_pixels(transcode, tmp_path, filters, rotation):
    crop = {"x": 96, "y": 0, "width": 192, "height": 54}
    outputs = [{"kind": "video"}, {"kind": "poster", "at": 0}]
    run = await transcode(grid(tmp_path, filters, rotation), crop=crop, outputs=outputs)
    for name in ("video", "poster"):
        assert size_of(run.file(name)) == (192, 54)
        assert colours(run.file(name), 2) == near(*CELLS[1:3])
    assert "Cropped the picture to 192x54 at 96, 0." in run.result["corrections"]


async def test_a_crop_outside_the_picture_names_its_size(transcode, tmp_path):
    with pytest.raises(JobFailed, match=r"`crop` reaches 300x100.*288x162"):
        await transcode(grid(tmp_path), crop={"x": 100, "width": 200, "height": 100})


async def test_each_output_has_its_own_shape(transcode, tmp_path):
    outputs = [
        {"kind": "video", "name": "plain"},
        {"kind": "video", "name": "cover", "aspect": "9:16"},
        {"kind": "video", "name": "bars", "aspect": "9:16", "fit": "contain", "resolution": 90},
        {"kind": "poster", "aspect": "1:1", "resolution": 100, "at": 0},
        {"kind": "preview", "aspect": "5.33:1", "format": "mp4"},
        {"kind": "hls", "aspect": "9:16", "resolutions": [72, 162, 360]},
    ]
    run = await transcode(grid(tmp_path), outputs=outputs)
    sizes = [size_of(run.file(name)) for name in ("plain", "cover", "bars", "poster", "preview")]
    assert sizes == [(288, 162), (92, 162), (90, 160), (100, 100), (288, 54)]
    assert colours(run.file("plain"), 3, 3) == near(*CELLS)
    assert colours(run.file("cover"), 1, 3) == near(*CELLS[1::3])
    assert colours(run.file("bars"), 3, 5)[3:12] == near(*[BLACK] * 3, *CELLS[3:6], *[BLACK] * 3)
    assert colours(run.file("preview"), 3) == near(*CELLS[3:6])
    rungs = run.output("hls")["renditions"]
    assert [(rung["width"], rung["height"]) for rung in rungs] == [(72, 128), (92, 162)]
    assert colours(hls.joined(run.folder / rungs[0]["path"]), 1, 3) == near(*CELLS[1::3])


@pytest.mark.parametrize(
    ("sizes", "payload"),
    [
        (("256x144", "128x72"), {"crop": {"y": 10, "width": 256, "height": 40}}),
        (("128x72", "256x144"), {"outputs": [{"kind": "video", "aspect": "32:5"}]}),
    ],
)
async def test_cropping_follows_a_change_of_size(driver, tmp_path, sizes, payload):
    parts = [
        numbered(tmp_path / f"{at}.h264", 1, size=size, audio=None) for at, size in enumerate(sizes)
    ]
    (clip := tmp_path / "in.h264").write_bytes(b"".join(part.read_bytes() for part in parts))
    run = await driver(chunk_seconds=1).run(clip, **payload)
    assert size_of(run.file()) == (256, 40)
    assert frame_numbers(run.file()) == 2 * [*range(25)]


def made(path, graph, seconds=2):
    picture = f"testsrc2=s=320x180:r=10:d={seconds}"
    run_ffmpeg(f"-f lavfi -i {picture} -vf {graph} -c:v libx264 -crf 28 -g 5", path)
    return path


@pytest.mark.parametrize(
    ("graph", "wanted"),
    [
        (LETTERBOX, (320, 180)),
        ("pad=400:240:22:38,noise=alls=4:allf=t", (320, 180)),
        ("null", (320, 180)),
        # Black in its upper half, but for one moment.
        (f"drawbox=h=90:c=black:t=fill:enable='not(between(t,1,1.2))',{LETTERBOX}", (320, 180)),
        # Nearly black throughout.
        (f"lutyuv=16+val/16:128:128,{LETTERBOX}", (320, 180)),
        # One dark scene fills the frame.
        (f"{LETTERBOX},drawbox=c=0x0a0a0a:t=fill:enable='between(t,1,1.4)'", (320, 240)),
        ("drawbox=h=90:c=black:t=fill", (320, 180)),
        ("drawbox=c=black:t=fill", (320, 180)),
        ("geq='if(lt(hypot(X-160,Y-90),50),200,16)':128:128", (320, 180)),
    ],
)
async def test_auto_removes_bars_and_nothing_else(transcode, tmp_path, graph, wanted):
    clip, poster = made(tmp_path / "in.mp4", graph), {"kind": "poster", "at": 0}
    found = (await transcode(clip, crop="auto", outputs=[poster])).output()
    assert (found["width"], found["height"]) == wanted


@pytest.mark.parametrize("seeks", [4, 100], ids=["by seeking", "from every keyframe"])
async def test_auto_samples_all_of_a_long_video(transcode, tmp_path, monkeypatch, seeks):
    monkeypatch.setattr(bars, "_MAX_DECODED_PIXELS", 0)
    monkeypatch.setattr(bars, "_SEEKS", seeks)
    narrower = "drawbox=h=20:c=black:t=fill:enable='lt(t,6)'"
    clip = made(tmp_path / "in.mkv", f"{narrower},{LETTERBOX}", seconds=8)
    found = (await transcode(clip, crop="auto", outputs=[{"kind": "poster", "at": 0}])).output()
    assert (found["width"], found["height"]) == (320, 180)
